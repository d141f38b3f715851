"""VOC's `SegmentationObject`: value k marks the k-th object of the XML file."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from frcnn_cli.data.labels import RawLabels
from frcnn_cli.data.mask_store import MISPLACED, MaskCollector, no_mask
from frcnn_cli.data.media.mask_images import BOUNDARY, read_mask_image
from frcnn_cli.data.tree import folder_of, split_name
from frcnn_cli.geometry import Array
from frcnn_cli.machine import usable_cores
from frcnn_cli.parallel import ordered_map

FOLDER = "SegmentationObject"
LEAST_WITHIN_BOX = 0.5
"""Of a mask's pixels. With less, the objects have been reordered since the mask was made."""


def mask_files(labels: RawLabels, pictures: Iterable[str]) -> dict[int, str]:
    """By image: its file in the `SegmentationObject` folder beside its XML file's folder."""

    def key(path: str) -> tuple[str, str]:
        return folder_of(folder_of(path)), split_name(path)[0].casefold()

    ending = f"{os.sep}{FOLDER.lower()}"
    files = {
        key(path): path
        for path in pictures
        if folder_of(path).lower().endswith(ending) and split_name(path)[1] == ".png"
    }
    keys = (key(str(image.label_file)) for image in (labels.images if files else ()))
    return {at: files[each] for at, each in enumerate(keys) if each in files}


def with_masks(labels: RawLabels, files: dict[int, str]) -> RawLabels:
    """The objects must still stand as their XML files list them."""
    if not files:
        return labels
    objects, masks = labels.objects.copy(), MaskCollector()
    starts = np.searchsorted(objects["image"], np.arange(len(labels.images) + 1))
    pictures = ordered_map(read_mask_image, list(map(Path, files.values())), usable_cores())
    for image, (size, regions, values, mode) in zip(files, pictures, strict=True):
        own = objects[starts[image] : starts[image + 1]]
        scale = np.tile(np.divide(size, labels.images[image].stated_size or size), 2)
        is_numbered = mode != "RGB" and all(k <= len(own) or k == BOUNDARY for k in regions)
        for at, box in enumerate(own["box"]):
            region = regions.get(at + 1) if at + 1 != BOUNDARY else None
            inside = np.count_nonzero(_within(values, box * scale) == at + 1)
            if not is_numbered or (region and inside < LEAST_WITHIN_BOX * region.area):
                own["mask"][at] = no_mask(MISPLACED)
            elif region:
                own["mask"][at] = masks.add_runs(region.counts, size)
    return replace(labels, objects=objects, mask_stores=masks.stores())


def _within(values: Array, box: Array) -> Array:
    (x1, y1), (x2, y2) = np.sort(box.reshape(2, 2), axis=0).clip(1, 2**31).astype(int)
    return values[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1]
