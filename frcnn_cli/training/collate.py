"""Collating a batch into tensors: its pixels, targets, proposals and teacher's features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.data.augment import View
from frcnn_cli.data.media.images import Size
from frcnn_cli.ops.mask_targets import HAS_MASK, MASK_WINDOWS, MASKS
from frcnn_cli.ops.matching import Targets
from frcnn_cli.training.mask_crops import CELLS, MaskCrop
from frcnn_cli.training.teacher import TEACHER_STRIDE, NotSeenYet, Teacher

SLOT_MULTIPLE = 8


class Batch(NamedTuple):
    pixels: Tensor  # uint8 [N, H, W, 3]
    sizes: Tensor  # [N, 2]
    targets: Targets
    proposals: Tensor | None = None  # [N, R, 4], padded with zeros
    teacher_features: Tensor | None = None  # [N, D, H / 16, W / 16]

    def to(self, device: torch.device) -> "Batch":
        def moved(tensor: Any) -> Any:
            # Only pinned memory is sure to outlive a copy that nobody waits for.
            return None if tensor is None else tensor.to(device, non_blocking=device.type == "cuda")

        pixels, sizes, targets, *extras = self
        return Batch(moved(pixels), moved(sizes), targets.to(device), *map(moved, extras))


class Piece(NamedTuple):
    """An image as it is shown on a canvas."""

    path: Path
    objects: NDArray[np.void]
    view: View
    left: int
    top: int
    masks: Sequence[MaskCrop] = ()


Scene = list[Piece]
"""What one canvas shows: an image, or the four of a mosaic."""


def paint(scenes: list[Scene], canvas: Size, blank: tuple[float, ...]) -> tuple[Tensor, Tensor]:
    """The pixels, and how far the images reach on each canvas."""
    pixels = np.empty((len(scenes), canvas[1], canvas[0], 3), dtype=np.uint8)
    pixels[:] = np.tile(np.round(np.multiply(blank, 255)), (canvas[0], 1))
    sizes = np.zeros((len(scenes), 2), dtype=np.float32)
    for row, scene in enumerate(scenes):
        for _, _, view, left, top, _ in scene:
            right, bottom = left + view.pixels.shape[1], top + view.pixels.shape[0]
            pixels[row, top:bottom, left:right] = view.pixels
            sizes[row] = np.maximum(sizes[row], (right, bottom))
    return torch.from_numpy(pixels), torch.from_numpy(sizes)


def targets_of(scenes: list[Scene], seeds: NDArray[np.int64], with_masks: bool) -> Targets:
    most = max(sum(len(piece.objects) for piece in scene) for scene in scenes)
    shape = (len(scenes), (most // SLOT_MULTIPLE + 1) * SLOT_MULTIPLE)
    boxes, labels = np.zeros((*shape, 4), dtype=np.float32), np.zeros(shape, dtype=np.int64)
    valid, ignored = np.zeros((2, *shape), dtype=bool)
    for row, scene in enumerate(scenes):
        used = 0
        for _, objects, view, left, top, _ in scene:
            slots = row, slice(used, used := used + len(objects))
            boxes[slots] = view.boxes[: len(objects)] + np.tile((left, top), 2)
            labels[slots] = objects["label"]
            valid[slots] = view.recognisable[: len(objects)] & ~objects["crowd"]
            ignored[slots] = ~valid[slots]
    arrays = {"boxes": boxes, "labels": labels, "valid": valid, "ignored": ignored, "seeds": seeds}
    extras = _masks_of(scenes, shape) if with_masks else {}
    return Targets(**_tensors(arrays), extras=_tensors(extras))


def _masks_of(scenes: list[Scene], shape: tuple[int, int]) -> dict[str, NDArray[Any]]:
    masks, has_mask = np.zeros((*shape, CELLS, CELLS), np.uint8), np.zeros(shape, bool)
    windows = np.zeros((*shape, 4), np.float32)
    for row, scene in enumerate(scenes):
        used = 0
        for piece in scene:
            for slot, coverage, window in piece.masks:
                at = row, used + slot
                masks[at], has_mask[at] = coverage, True
                windows[at] = window + np.tile((piece.left, piece.top), 2)
            used += len(piece.objects)
    return {MASKS: masks, MASK_WINDOWS: windows, HAS_MASK: has_mask}


def _tensors(arrays: dict[str, Any]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def proposals_of(scenes: list[Scene], count: int) -> Tensor:
    """`[N, count, 4]`: each view's boxes past its true ones. Mosaics never have proposals."""
    regions = np.zeros((len(scenes), count, 4), dtype=np.float32)
    for row, ((_, objects, view, *_),) in enumerate(scenes):
        moved = (view.boxes * view.recognisable[:, None])[len(objects) :]
        regions[row, : len(moved)] = moved
    return torch.from_numpy(regions)


def blank_features(count: int, canvas: Size, teacher: Teacher) -> Tensor:
    columns, rows = (side // TEACHER_STRIDE for side in canvas)
    return torch.zeros(count, rows, columns, teacher.width).permute(0, 3, 1, 2)


def paint_features(features: Tensor, scenes: list[Scene], teacher: Teacher) -> list[Scene]:
    """Lay the teacher's features over each piece. Returns the pieces that it has yet to see."""
    unseen: list[Scene] = [[] for _ in scenes]
    for row, scene in enumerate(scenes):
        for piece in scene:
            try:
                part = teacher.features_under(piece.path, piece.view)
            except NotSeenYet:
                unseen[row].append(piece)
                continue
            x, y = piece.left // TEACHER_STRIDE, piece.top // TEACHER_STRIDE
            features[row, :, y : y + part.shape[1], x : x + part.shape[2]] = part
    return unseen
