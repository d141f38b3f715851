"""A small sample of each class's objects, with their pixels. Imports no torch."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.media.images import load_picture
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.machine import usable_cores
from frcnn_cli.parallel import ordered_map

CROP_SIDE = 32
CROP_MARGIN = 0.06
"""Of the box's side, so that an outline which touches the box shows as an edge."""
PER_CLASS, LEAST_PER_CLASS, PER_CLASS_AND_IMAGE = 40, 8, 4
MOST_CLASSES = 120
"""Only the commonest so many are sampled."""
MOST_IMAGES, MOST_PIXELS = 500, 150e6
"""Past either, only a class with under `LEAST_PER_CLASS` objects opens another image."""


class ObjectSample(NamedTuple):
    objects: NDArray[np.void]
    crops: NDArray[np.uint8]  # [N, CROP_SIDE, CROP_SIDE, 3]


def sample_objects(dataset: Dataset) -> ObjectSample:
    """The same objects in the same order, however the dataset orders its images."""
    chosen = _choose(dataset)
    parts = list(ordered_map(lambda each: _crop(dataset, *each), chosen.items(), usable_cores()))
    return ObjectSample(*map(np.concatenate, zip(_nothing(dataset), *parts, strict=True)))


def _nothing(dataset: Dataset) -> ObjectSample:
    return ObjectSample(dataset.objects[:0], np.zeros((0, CROP_SIDE, CROP_SIDE, 3), np.uint8))


def _shuffled(dataset: Dataset) -> NDArray[np.void]:
    """The objects in an order that their boxes decide, with crowds and difficult ones left out."""
    objects = dataset.objects[~dataset.objects["crowd"] & ~dataset.objects["difficult"]]
    keys = (objects["box"] * np.sqrt([2e6, 3e6, 5e6, 7e6])).sum(axis=1) % 1
    return objects[np.lexsort((dataset.paths.argsort().argsort()[objects["image"]], keys))]


def _choose(dataset: Dataset) -> dict[int, NDArray[np.void]]:
    """The objects to crop, by image. Classes take turns, and share the images that are opened."""
    objects = _shuffled(dataset)
    commonest = np.argsort(-np.bincount(objects["label"]), kind="stable")[:MOST_CLASSES]
    queues = [objects["image"][objects["label"] == label][:PER_CLASS] for label in commonest]
    chosen: dict[int, NDArray[np.void]] = {}
    taken: Counter[int] = Counter()
    pixels = 0
    for turn in range(PER_CLASS):
        for label, queue in zip(commonest.tolist(), queues, strict=True):
            has_budget = len(chosen) < MOST_IMAGES and pixels < MOST_PIXELS
            wanted = PER_CLASS if has_budget else LEAST_PER_CLASS
            if turn >= len(queue) or queue[turn] in chosen or taken[label] >= wanted:
                continue
            image = int(queue[turn])
            own = dataset.objects_in(image)
            own = own[~own["crowd"] & ~own["difficult"]]
            parts = []
            for each in np.intersect1d(own["label"], commonest).tolist():
                room = min(PER_CLASS_AND_IMAGE, PER_CLASS - taken[each])
                parts.append(own[own["label"] == each][:room])
                taken[each] += len(parts[-1])
            chosen[image] = np.concatenate(parts)
            pixels += dataset.sizes[image].prod()
    return chosen


def _crop(dataset: Dataset, image: int, objects: NDArray[np.void]) -> ObjectSample:
    sides = box_sides(objects["box"])
    with suppress(FrcnnError):  # Training names an unreadable image; a sample can do without it.
        picture, size = load_picture(dataset.path(image), lambda _: CROP_SIDE / sides.min())
        margins = CROP_MARGIN * np.hstack([-sides, sides])
        extent = np.tile(picture.size, 2)
        boxes = ((objects["box"] + margins) * extent / np.tile(size, 2)).clip(0, extent)
        return ObjectSample(objects, np.stack([_resized(picture, box) for box in boxes]))
    return _nothing(dataset)


def _resized(picture: Image.Image, box: Array) -> Array:
    size = (CROP_SIDE, CROP_SIDE)
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR, tuple(box.tolist())))
