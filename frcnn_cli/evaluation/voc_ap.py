"""PASCAL VOC average precision, as the devkit defines it."""

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import Score

MATCH_IOU = 0.5


def voc_score(dataset: Dataset, results: NDArray[np.void], metric: str) -> Score:
    average = eleven_point_ap if metric == "voc07" else area_ap
    results = results[np.argsort(-results["score"], kind="stable")]
    per_class = {}
    for label, name in enumerate(dataset.classes):
        truth = dataset.objects[dataset.objects["label"] == label]
        ignored = truth["difficult"] | truth["crowd"]
        if wanted := int((~ignored).sum()):
            hits = _judge(results[results["label"] == label], truth, ignored)
            per_class[name] = average(np.cumsum(hits), wanted)
    mean = float(np.mean(list(per_class.values()))) if per_class else None
    return Score(metric, mean, per_class, {"AP50": mean})


def _judge(
    ranked: NDArray[np.void], truth: NDArray[np.void], ignored: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Which of one class's detections are right, leaving out those that match ignored objects."""
    first = np.searchsorted(truth["image"], ranked["image"])
    count = np.searchsorted(truth["image"], ranked["image"], side="right") - first
    best, nearest = np.zeros(len(ranked)), np.zeros(len(ranked), dtype=np.int64)
    # Round n compares every detection with its image's nth object: no pair matrix is built.
    rows = np.arange(len(ranked))
    for place in range(count.max(initial=0)):
        rows = rows[count[rows] > place]
        overlap = _iou(ranked["box"][rows], truth["box"][first[rows] + place])
        better = rows[overlap > best[rows]]
        best[rows] = np.maximum(best[rows], overlap)
        nearest[better] = first[better] + place
    matched = np.flatnonzero(best >= MATCH_IOU)
    hits = np.zeros(len(ranked), dtype=bool)
    hits[matched[np.unique(nearest[matched], return_index=True)[1]]] = True
    return hits[~((best >= MATCH_IOU) & ignored[nearest])]


def _iou(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    shared = sides.clip(min=0).prod(axis=1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).clip(min=0).prod(axis=1) for boxes in (first, second)]
    return shared / (areas[0] + areas[1] - shared)


def _precision_envelope(found: NDArray[np.int64]) -> NDArray[np.float64]:
    """The best precision at each rank or a later one, then a zero."""
    precision = np.append(found / np.arange(1, len(found) + 1), 0)
    return np.maximum.accumulate(precision[::-1])[::-1]


def eleven_point_ap(found: NDArray[np.int64], wanted: int) -> float:
    # Compared in integers, so that a recall of exactly 0.3 reaches the threshold 0.3.
    ranks = np.searchsorted(10 * found, np.arange(11) * wanted)
    return float(_precision_envelope(found)[ranks].mean())


def area_ap(found: NDArray[np.int64], wanted: int) -> float:
    return float((_precision_envelope(found)[:-1] * np.diff(found, prepend=0)).sum() / wanted)
