"""The masks in a file of detections."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from hotcoco import mask
from numpy.typing import NDArray

from frcnn_cli.console import counted
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.repairs import UNKNOWN_SIDE
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.image_matching import NOWHERE
from frcnn_cli.evaluation.results import MASK_AP, with_masks
from frcnn_cli.evaluation.segmentations import as_rles


@dataclass
class SavedMasks:
    written: dict[int, Any] = field(default_factory=dict)
    """By row, each segmentation as it stands in the file."""
    boxless: list[int] = field(default_factory=list)
    """The rows that have a mask alone, whose bounds and area then stand in for a box's."""

    def added_to(self, table: NDArray[np.void], dataset: Dataset, path: Path) -> NDArray[np.void]:
        """`MASK_RESULT` rows. Each one in an image of `dataset` must have a mask."""
        rows = np.flatnonzero(table["image"] != NOWHERE).tolist()
        if lacking := sum(row not in self.written for row in rows):
            raise FrcnnError(
                f"{path}: no mask in {lacking:,} of {counted(len(rows), 'detection')}. "
                f"`detect --masks` and `eval --metric {MASK_AP} --save-results` save them."
            )
        table, sizes = with_masks(table, [None] * len(table)), dataset.sizes.tolist()
        places = [f"{path}, image {id}" for id in dataset.ids.tolist()]
        table["mask"][rows] = [
            _run_lengths(self.written[row], sizes[image], places[image])
            for row, image in zip(rows, table["image"][rows].tolist(), strict=True)
        ]
        boxless = np.intersect1d(rows, self.boxless).astype(np.int64)
        rles = as_rles(dataset, table["image"][boxless], table["mask"][boxless])
        bounds = np.reshape(mask.toBbox(rles), (-1, 4))
        bounds[:, 2:] += bounds[:, :2]
        table["box"][boxless], table["area"][boxless] = bounds, mask.area(rles)
        return table


def _run_lengths(segmentation: Any, size: tuple[int, int], place: object) -> str:
    """From any of COCO's three forms, for an image of this width and height."""
    width, height = size
    if UNKNOWN_SIDE in size:
        raise FrcnnError(f"{place}: masks need the size of the image, which the labels lack.")
    try:
        if isinstance(segmentation, list):
            return mask.merge(mask.frPyObjects(segmentation, height, width))["counts"].decode()
        if list(stated := segmentation["size"]) != [height, width]:
            raise FrcnnError(
                f"{place}: a mask is {stated[1]}x{stated[0]}, and its image {width}x{height}."
            )
        mask.area(segmentation)  # Refuses runs that are malformed, or overflow the image.
        counts = segmentation["counts"]
        return counts if isinstance(counts, str) else mask.rle_to_string(segmentation)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise FrcnnError(f"{place}: a mask is neither run lengths nor polygons: {error}") from None
