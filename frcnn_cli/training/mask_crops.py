"""True masks as a batch carries them: one small crop for each object, whatever its size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.augment import View, framed
from frcnn_cli.data.rotation import affine, mapped_mask_bounds, warp
from frcnn_cli.geometry import Array
from frcnn_cli.masks import MaskPatch

CELLS = 64
"""Along each side of a crop, of which the outermost are an empty margin."""
_INNER = CELLS - 2


class MaskCrop(NamedTuple):
    slot: int
    """The object's place among its view's boxes."""
    coverage: NDArray[np.uint8]  # [CELLS, CELLS]
    window: Array
    """The box of the view's pixels that `coverage` spans."""


def with_boxes_from_masks(view: View, patches: Sequence[tuple[int, MaskPatch]]) -> View:
    """In a rotated view, only a mask tells exactly where its object ends."""
    boxes, recognisable = view.boxes.copy(), view.recognisable.copy()
    for slot, patch in patches:
        bounds = mapped_mask_bounds(patch, view.placement)
        (boxes[slot],), (recognisable[slot],) = framed(bounds[None], view.size)
    return view._replace(boxes=boxes, recognisable=recognisable)


def crop_masks(view: View, patches: Sequence[tuple[int, MaskPatch]]) -> list[MaskCrop]:
    """Each spans just what shows of its mask, so none spills into a mosaic's next image."""
    crops = []
    for slot, patch in patches:
        bounds = mapped_mask_bounds(patch, view.placement)
        low, high = bounds.reshape(2, 2).clip(0, view.size)
        if view.recognisable[slot] and (high > low).all():
            cell = (high - low) / _INNER
            to_cells = affine(1 / cell, -low / cell) @ view.placement
            coverage = np.zeros((CELLS, CELLS), np.uint8)
            coverage[1:-1, 1:-1] = _resampled(patch, to_cells)
            crops.append(MaskCrop(slot, coverage, np.concatenate([low - cell, high + cell])))
    return crops


def _resampled(patch: MaskPatch, to_cells: Array) -> NDArray[np.uint8]:
    matrix = to_cells @ affine(shift=np.array([patch.x, patch.y]))
    # Averaged first, or a large mask's thin parts would fall between the samples.
    step = np.maximum(1, 1 / np.linalg.norm(matrix[:2, :2], axis=0)).astype(int)
    image = Image.fromarray(patch.pixels).convert("L").reduce(tuple(step.tolist()))
    return np.asarray(warp(image, matrix @ affine(step), (_INNER, _INNER), (0,)))
