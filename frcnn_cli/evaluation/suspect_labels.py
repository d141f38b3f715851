"""The labels that a model contradicts most firmly, which are the likeliest to be wrong."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.analysis import NEAR_IOU
from frcnn_cli.evaluation.matches import MATCH_IOU, NOTHING, ignored_objects, nearest_objects
from frcnn_cli.geometry import Array, box_iou, box_sides, shared_area

MISSING, WRONG_CLASS, BADLY_PLACED = PROBLEMS = "missing", "wrong class", "badly placed"
MOST_SUSPECTS = 100
GOOD_IOU = 0.75
"""From `MATCH_IOU` up to this, a detection turns from doubting a box to bearing it out."""


class SuspectLabel(TypedDict):
    image: str
    problem: str
    suspicion: float
    """The detection's score, less what speaks for the label."""
    label: str | None
    box: list[float] | None
    """The label's class and box; None where it is missing."""
    detected_label: str
    detected_box: list[float]
    score: float


def suspect_labels(
    dataset: Dataset, results: NDArray[np.void], threshold: float
) -> list[SuspectLabel]:
    """The most suspect first. Only a detection that passes `threshold` raises a doubt."""
    problems, accused, suspicion = _doubts(dataset, results)
    rows = np.flatnonzero((results["score"] >= threshold) & (suspicion > threshold / 2))
    listed: list[int] = []
    for row in rows[np.argsort(-suspicion[rows], kind="stable")].tolist():
        earlier = [at for at in listed if results["image"][at] == results["image"][row]]
        same_place = box_iou(results["box"][earlier], results["box"][row]) >= MATCH_IOU
        if not same_place.any() and (
            accused[row] == NOTHING or accused[row] not in accused[earlier]
        ):
            listed.append(row)
        if len(listed) == MOST_SUSPECTS:
            break

    def described(row: int) -> SuspectLabel:
        found, label = (
            results[row],
            None if accused[row] == NOTHING else dataset.objects[accused[row]],
        )
        return SuspectLabel(
            image=str(dataset.paths[found["image"]]),
            problem=PROBLEMS[problems[row]],
            suspicion=round(float(suspicion[row]), 3),
            label=None if label is None else dataset.classes[label["label"]],
            box=None if label is None else label["box"].round(1).tolist(),
            detected_label=dataset.classes[found["label"]],
            detected_box=found["box"].round(1).tolist(),
            score=round(float(found["score"]), 3),
        )

    return list(map(described, listed))


def _doubts(dataset: Dataset, results: NDArray[np.void]) -> tuple[Array, Array, Array]:
    """For each detection: the problem that it suggests, with which object, and how strongly."""
    objects, scores, boxes = dataset.objects, results["score"], results["box"]
    own_iou, own = nearest_objects(dataset, results)
    any_iou, nearest = nearest_objects(dataset, results, any_class=True)
    fit = ((own_iou - MATCH_IOU) / (GOOD_IOU - MATCH_IOU)).clip(0, 1)
    support = np.zeros(len(objects) + 1)  # The last place is `NOTHING`'s.
    np.maximum.at(support, own, scores * fit)

    is_apart = own_iou < MATCH_IOU
    wrong_class = is_apart & (any_iou >= MATCH_IOU)
    # Beside a label that other detections bear out, it is more likely a neighbour that has none.
    missing = is_apart & ~wrong_class & ((own_iou < NEAR_IOU) | (support[own] > scores / 2))
    accused = np.select([missing, wrong_class], [NOTHING, nearest], own)
    suspicion = scores * (1 - fit) - support[accused]

    # Detectors often take a part of an object, or a group of them, for one more.
    theirs = objects["box"][own]
    areas = [box_sides(each).prod(axis=1) for each in (boxes, theirs)]
    nesting = shared_area(boxes, theirs) / np.minimum(*areas).clip(min=1e-9) * (own != NOTHING)
    suspicion *= 1 - missing * nesting**2 / 2
    ignored = np.append(ignored_objects(dataset), False)
    suspicion[ignored[accused] | (ignored[own] & (nesting >= MATCH_IOU))] = 0
    return np.select([missing, wrong_class], [0, 1], 2), accused, suspicion
