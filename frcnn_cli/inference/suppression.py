"""NMS on finished detections, in NumPy: for the few that a threshold leaves, numba costs more."""

import numpy as np

from frcnn_cli.detections import Detections
from frcnn_cli.geometry import box_iou

SAME_OBJECT_IOU = 0.8
"""Above this, two boxes are one object under two names. In VOC 2007 trainval only 17 pairs of
real objects overlap so much, mostly people in seats, and no rider and horse."""
LEAST_SCORE_FOR_COUNTING = 0.1
"""A lower threshold asks for a metric's whole ranking, in which each class stands alone."""
_ROWS_AT_ONCE = 256


def suppress(found: Detections, within: float = 1.0, across: float = SAME_OBJECT_IOU) -> Detections:
    """Drop each detection whose IoU with a better, kept one is above the limit for their classes.

    It goes from the best down, so a threshold on scores gives the same before it as after.
    """
    if len(found) < 2 or min(within, across) >= 1:
        return found
    keep = np.ones(len(found), dtype=bool)
    for start in range(0, len(found), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        limits = np.where(found.class_ids[rows, None] == found.class_ids[start:], within, across)
        beats = np.triu(box_iou(found.boxes[rows, None], found.boxes[start:]) > limits, 1)
        for row in np.flatnonzero(beats.any(axis=1)):
            if keep[start + row]:
                keep[start:] &= ~beats[row]
    return found[keep]
