"""Joining what the levels of a tile pyramid found, each trusted as far as it suits the object.

A detector tells classes apart by size too. On tiles finer than the images that it learnt from, cars
are as large as the buses that it knows, and buses larger than anything. So those levels answer only
for what is small at the learnt scale (as in Singh and Davis, 2018).
"""

import math
from dataclasses import replace

import numpy as np

from frcnn_cli.detections import Detections
from frcnn_cli.geometry import Array, box_iou, box_sides
from frcnn_cli.models.io.info import ModelInfo

SECOND_OPINION = 48, 192
"""In the model's pixels. Across these sizes of an object, a coarser level gains an equal say."""
NEEDS_NO_TILES = 16, 24
"""Across these usual sizes of a class, the learnt scale takes over from the finer levels."""
LEAST_LEARNT_SAY = 0.3
_AT_ONCE = 256


def level_weights(found: Detections, scales: Array, whole: Array, info: ModelInfo) -> Array:
    """`[K, levels]`, with rows that sum to 1: how far each level's score counts for each box.

    `scales` are the model's pixels to one of the image's, finest level first. `whole` says where
    each box lies uncut within a tile.
    """
    sides = np.sqrt(box_sides(found.boxes).prod(axis=1))[:, None] * scales
    learnt = info.training.object_sizes if info.training else None
    own = max(0, int((scales >= learnt.scale / math.sqrt(2)).sum()) - 1) if learnt else 0
    weights = _ramp(sides, *SECOND_OPINION) * whole
    weights[:, :own] = 0
    weights[np.arange(len(found)), own + whole[:, own:].argmax(axis=1)] = 1
    if learnt:
        large = _ramp(np.array(learnt.class_sides)[found.class_ids], *NEEDS_NO_TILES)
        say = LEAST_LEARNT_SAY + (1 - LEAST_LEARNT_SAY) * large
        for level in range(own, 0, -1):
            visible = _ramp(sides[:, level], learnt.small_side / 2, learnt.small_side)
            weights[:, level - 1] = weights[:, level] * (1 - say * visible) * whole[:, level - 1]
            weights[:, level] -= weights[:, level - 1]
    return weights / weights.sum(axis=1, keepdims=True)


def fuse(found: Detections, levels: Array, weights: Array, iou: float) -> Detections:
    """One detection of each object, scored by the weighted root mean square over the levels.

    A level that missed it counts as 0. The box and mask are those of its most trusted detection.
    """
    merits = found.scores * np.sqrt(weights[np.arange(len(found)), levels])
    leaders = np.full(len(found), -1)
    for class_id in np.unique(found.class_ids):
        rows = np.flatnonzero((found.class_ids == class_id) & (merits > 0))
        rows = rows[np.argsort(-merits[rows], kind="stable")]
        leaders[rows] = rows[_suppressors(found.boxes[rows], iou)]
    best, used = np.zeros(weights.shape), leaders >= 0
    np.maximum.at(best, (leaders[used], levels[used]), found.scores[used])
    scores = np.sqrt((weights * best**2).sum(axis=1)).astype(found.scores.dtype)
    kept = np.unique(leaders[used])
    return replace(found, scores=scores)[kept[np.argsort(-scores[kept], kind="stable")]]


def _ramp(values: Array, low: float, high: float) -> Array:
    """0 up to `low` and 1 from `high`, evenly by doublings in between."""
    return np.log(values.clip(low, high) / low) / math.log(high / low)


def _suppressors(ranked: Array, iou: float) -> Array:
    """For each box, best first: the place of the one that NMS keeps in its stead, or its own."""
    from frcnn_cli.ops.kernels.suppression import survivors  # Only now is numba worth its import.

    keep, places = survivors(ranked, iou), np.arange(len(ranked))
    kept, lost = np.flatnonzero(keep), np.flatnonzero(~keep)
    lost = lost[np.argsort(ranked[lost, 0])]
    for start in range(0, len(lost), _AT_ONCE):
        boxes = ranked[rows := lost[start : start + _AT_ONCE]]
        near = kept[(ranked[kept, 2] >= boxes[0, 0]) & (ranked[kept, 0] <= boxes[:, 2].max())]
        places[rows] = near[box_iou(boxes[:, None], ranked[near]).argmax(axis=1)]
    return places
