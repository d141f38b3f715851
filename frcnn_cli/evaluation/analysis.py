"""Why a score is what it is: each detection's verdict, and each missed object."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.voc_ap import MATCH_IOU, precision_envelope, ranked_hits
from frcnn_cli.geometry import Array, box_iou

NEAR_IOU = 0.1
CAUSES = {
    "class": "on an object, but of another class",
    "location": "near an object of its class, but with an IoU under 0.5",
    "duplicate": "on an object that a better detection had found",
    "background": "on no labelled object",
    "missed": "an object that no detection found",
}


@dataclass(frozen=True)
class Curves:
    precision_recall: dict[str, tuple[Array, Array]]
    """Each class's recalls, rank by rank, and the best precision at that recall or more."""
    thresholds: Array
    f1: Array
    """Over all classes together, for each of `thresholds`."""

    @property
    def best(self) -> tuple[float, float]:
        """The score threshold with the best F1, and that F1."""
        if not len(self.f1):
            return 0.5, 0.0
        return float(self.thresholds[self.f1.argmax()]), float(self.f1.max())


@dataclass(frozen=True)
class Errors:
    by_cause: dict[str, int]
    by_image: NDArray[np.int64]
    confusion: NDArray[np.int64]
    """True class by predicted class; the last row and column stand for the background."""


def trace_curves(dataset: Dataset, results: NDArray[np.void]) -> Curves:
    ranked = ranked_hits(dataset, results)
    curves = {
        name: (np.cumsum(hits) / wanted, precision_envelope(np.cumsum(hits))[:-1])
        for name, (_, hits, wanted) in ranked.items()
    }
    scores = np.concatenate([each.scores for each in ranked.values()])
    hits = np.concatenate([each.hits for each in ranked.values()])
    order = np.argsort(-scores, kind="stable")
    wanted = sum(each.wanted for each in ranked.values())
    f1 = 2 * np.cumsum(hits[order]) / (np.arange(1, len(order) + 1) + wanted)
    last_of_a_tie = np.diff(scores[order], append=-np.inf) < 0
    return Curves(curves, scores[order][last_of_a_tie], f1[last_of_a_tie])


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
