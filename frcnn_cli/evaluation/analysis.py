"""Why a score is what it is: the cause of each false detection, and each missed object."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.evaluation.matches import MATCH_IOU, Matches, nearest_objects

NEAR_IOU = 0.1
CAUSES = {
    "class": "on an object, but of another class",
    "location": "near an object of its class, but with an IoU under 0.5",
    "duplicate": "on an object that a better detection had found",
    "background": "on no labelled object",
    "missed": "an object that no detection found",
}


@dataclass(frozen=True)
class Errors:
    by_cause: dict[str, int]
    by_image: NDArray[np.int64]
    confusion: NDArray[np.int64]
    """True class by predicted class; the last row and column stand for the background."""


def find_errors(matches: Matches) -> Errors:
    dataset, false, missed = matches.dataset, matches.results[matches.false], matches.missed
    objects, background = dataset.objects, len(dataset.classes)
    own_iou, own = nearest_objects(dataset, false)
    any_iou, nearest = nearest_objects(dataset, false, any_class=True)
    # Where masks are judged, a box may lie on an object that is missed all the same.
    duplicate = (own_iou >= MATCH_IOU) & ~np.append(missed, True)[own]
    mistaken = (own_iou < MATCH_IOU) & (any_iou >= MATCH_IOU)
    location = ~duplicate & ~mistaken & (own_iou >= NEAR_IOU)
    causes = mistaken, location, duplicate, ~(mistaken | location | duplicate), missed

    confusion = np.zeros((background + 1,) * 2, dtype=np.int64)
    right, truths = matches.results["label"][matches.hits], np.full(len(false), background)
    truths[mistaken], unseen = objects["label"][nearest[mistaken]], missed.copy()
    unseen[nearest[mistaken]] = False
    for cells in (right, right), (truths, false["label"]), (objects["label"][unseen], background):
        np.add.at(confusion, cells, 1)  # type: ignore[arg-type]
    return Errors(
        {name: int(each.sum()) for name, each in zip(CAUSES, causes, strict=True)},
        np.bincount(np.append(false["image"], objects["image"][missed]), minlength=len(dataset)),
        confusion,
    )
