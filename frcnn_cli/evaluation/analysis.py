"""Why a score is what it is: each detection's verdict, and each missed object."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.voc_ap import MATCH_IOU
from frcnn_cli.geometry import box_iou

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


def find_errors(dataset: Dataset, results: NDArray[np.void]) -> Errors:
    background = len(dataset.classes)
    errors = Errors(
        dict.fromkeys(CAUSES, 0),
        np.zeros(len(dataset), dtype=np.int64),
        np.zeros((background + 1,) * 2, dtype=np.int64),
    )
    results = results[np.lexsort((-results["score"], results["image"]))]
    starts = np.searchsorted(results["image"], np.arange(len(dataset) + 1))
    for image in range(len(dataset)):
        truth = dataset.objects_in(image)
        ignored = truth["difficult"] | truth["crowd"]
        found, mistaken = ignored.copy(), ignored.copy()
        causes = []
        for result in results[starts[image] : starts[image + 1]]:
            overlap = box_iou(truth["box"], result["box"])
            own = np.where(truth["label"] == result["label"], overlap, 0)
            if own.max(initial=0) >= MATCH_IOU:
                match = own.argmax()
                if ignored[match]:
                    continue
                causes += ["duplicate"] * int(found[match])
                row, found[match] = background if found[match] else result["label"], True
            elif overlap.max(initial=0) >= MATCH_IOU:
                causes.append("class")
                row, mistaken[overlap.argmax()] = truth["label"][overlap.argmax()], True
            else:
                causes.append("location" if own.max(initial=0) >= NEAR_IOU else "background")
                row = background
            errors.confusion[row, result["label"]] += 1
        np.add.at(errors.confusion[:, background], truth["label"][~found & ~mistaken], 1)
        causes += ["missed"] * int((~found).sum())
        errors.by_image[image] = len(causes)
        for cause in causes:
            errors.by_cause[cause] += 1
    return errors
