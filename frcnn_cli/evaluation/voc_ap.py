"""PASCAL VOC average precision, as the devkit defines it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import Score
from frcnn_cli.geometry import Array, box_iou

MATCH_IOU = 0.5


class Ranked(NamedTuple):
    """One class's detections, best first, without those that match ignored objects."""

    scores: NDArray[np.float64]
    hits: NDArray[np.bool_]
    wanted: int


def ranked_hits(dataset: Dataset, results: NDArray[np.void]) -> dict[str, Ranked]:
    """For each class that has an object to find, or a detection that counts."""
    results = results[np.argsort(-results["score"], kind="stable")]
    ranked = {}
    for label, name in enumerate(dataset.classes):
        truth = dataset.objects[dataset.objects["label"] == label]
        ignored = truth["difficult"] | truth["crowd"]
        judged = _judge(results[results["label"] == label], truth, ignored)
        if judged.wanted or len(judged.hits):
            ranked[name] = judged
    return ranked


def voc_score(dataset: Dataset, results: NDArray[np.void], metric: str) -> Score:
    average = eleven_point_ap if metric == "voc07" else area_ap
    per_class = {
        name: average(np.cumsum(each.hits), each.wanted)
        for name, each in ranked_hits(dataset, results).items()
        if each.wanted
    }
    mean = float(np.mean(list(per_class.values()))) if per_class else None
    return Score(metric, mean, per_class, {"AP50": mean})


def nearest_objects(
    owners: Array, boxes: Array, true_owners: Array, true_boxes: Array
) -> tuple[Array, Array]:
    """Each box's best IoU with a true box of its owner, and that box. `true_owners` is sorted."""
    first = np.searchsorted(true_owners, owners)
    count = np.searchsorted(true_owners, owners, side="right") - first
    best, nearest = np.zeros(len(boxes)), np.zeros(len(boxes), dtype=np.int64)
    # Round n compares every box with its owner's nth object: no pair matrix is built.
    rows = np.arange(len(boxes))
    for place in range(count.max(initial=0)):
        rows = rows[count[rows] > place]
        overlap = box_iou(boxes[rows], true_boxes[first[rows] + place])
        better = rows[overlap > best[rows]]
        best[rows] = np.maximum(best[rows], overlap)
        nearest[better] = first[better] + place
    return best, nearest


def _judge(ranked: NDArray[np.void], truth: NDArray[np.void], ignored: NDArray[np.bool_]) -> Ranked:
    best, nearest = nearest_objects(ranked["image"], ranked["box"], truth["image"], truth["box"])
    matched = np.flatnonzero(best >= MATCH_IOU)
    hits = np.zeros(len(ranked), dtype=bool)
    hits[matched[np.unique(nearest[matched], return_index=True)[1]]] = True
    counted = np.ones(len(ranked), dtype=bool)
    counted[matched] = ~ignored[nearest[matched]]
    return Ranked(ranked["score"][counted], hits[counted], int((~ignored).sum()))


def precision_envelope(found: NDArray[np.int64]) -> NDArray[np.float64]:
    """The best precision at each rank or a later one, then a zero."""
    precision = np.append(found / np.arange(1, len(found) + 1), 0)
    return np.maximum.accumulate(precision[::-1])[::-1]


def eleven_point_ap(found: NDArray[np.int64], wanted: int) -> float:
    # Compared in integers, so that a recall of exactly 0.3 reaches the threshold 0.3.
    ranks = np.searchsorted(10 * found, np.arange(11) * wanted)
    return float(precision_envelope(found)[ranks].mean())


def area_ap(found: NDArray[np.int64], wanted: int) -> float:
    return float((precision_envelope(found)[:-1] * np.diff(found, prepend=0)).sum() / wanted)
