"""Whether a set gives each object one class, so that `detect` may do the same."""

import numpy as np

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import box_iou
from frcnn_cli.inference.suppression import SAME_OBJECT_IOU

MOST_SHARED = 0.05
"""Of a class's objects. In VOC 2007 trainval, no class shares one box in fifty."""
MOST_IMAGES, MOST_OBJECTS = 5000, 300
"""Judged, and judged in each of those."""


def has_exclusive_classes(dataset: Dataset) -> bool:
    """False where some class often lies on the same box as another, as `no-helmet` on `person`."""
    sample = dataset.sample(MOST_IMAGES, 0)
    shared, judged = np.zeros((2, len(dataset.classes)))
    for image in range(len(sample)):
        objects = sample.objects_in(image)
        objects = objects[~objects["crowd"]]
        boxes, labels = objects["box"][:MOST_OBJECTS], objects["label"][:MOST_OBJECTS]
        twins = box_iou(boxes[:, None], objects["box"]) > SAME_OBJECT_IOU
        np.add.at(shared, labels, (twins & (labels[:, None] != objects["label"])).any(axis=1))
        np.add.at(judged, labels, 1)
    return bool((shared <= MOST_SHARED * judged).all())
