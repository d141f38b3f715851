"""PASCAL VOC average precision, as the devkit defines it."""

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.matches import (
    MATCH_IOU,
    NOTHING,
    Matches,
    ignored_objects,
    nearest_objects,
)
from frcnn_cli.evaluation.results import Score


def voc_matches(dataset: Dataset, results: NDArray[np.void]) -> Matches:
    """A detection may only have its nearest object, and is false if a better one took that."""
    ignored = ignored_objects(dataset)
    overlaps, nearest = nearest_objects(dataset, results)
    near = np.flatnonzero(overlaps >= MATCH_IOU)
    near = near[np.argsort(-results["score"][near], kind="stable")]
    allowed = ignored[nearest[near]]
    allowed[np.unique(nearest[near], return_index=True)[1]] = True
    objects = np.full(len(results), NOTHING)
    objects[near[allowed]] = nearest[near[allowed]]
    return Matches(dataset, results, objects, ignored)


def voc_score(matches: Matches, metric: str) -> Score:
    average = eleven_point_ap if metric == "voc07" else area_ap
    per_class = {
        name: average(np.cumsum(each.hits), each.wanted)
        for name, each in matches.by_class().items()
        if each.wanted
    }
    mean = float(np.mean(list(per_class.values()))) if per_class else None
    return Score(metric, mean, per_class, {"AP50": mean})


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
