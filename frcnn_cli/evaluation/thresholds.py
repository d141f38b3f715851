"""What each score threshold would find, and the one with the best F1."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from frcnn_cli.evaluation.voc_ap import Ranked, precision_envelope
from frcnn_cli.geometry import Array

LOW_RECALL = 1 / 3


class F1Curve(NamedTuple):
    thresholds: Array
    """Falling."""
    f1: Array

    @staticmethod
    def of(classes: Collection[Ranked]) -> "F1Curve":
        """Over all of `classes` together. Each detection of a class with no object is false."""
        scores = np.concatenate([each.scores for each in classes])
        hits = np.concatenate([each.hits for each in classes])
        order = np.argsort(-scores, kind="stable")
        wanted = sum(each.wanted for each in classes)
        f1 = 2 * np.cumsum(hits[order]) / (np.arange(1, len(order) + 1) + wanted)
        last_of_a_tie = np.diff(scores[order], append=-np.inf) < 0
        return F1Curve(scores[order][last_of_a_tie], f1[last_of_a_tie])

    @property
    def best_f1(self) -> float:
        return float(self.f1.max(initial=0))

    @property
    def best_threshold(self) -> float | None:
        """As short a number as keeps the same detections. None if no threshold finds an object."""
        if not self.best_f1:
            return None
        at = int(self.f1.argmax())
        exact, next_lower = (
            float(self.thresholds[at]),
            self.thresholds[at + 1 :].max(initial=-np.inf),
        )
        shortened = (float(np.floor(exact * 10**n)) / 10**n for n in range(3, 9))
        return next((each for each in shortened if next_lower < each <= exact), exact)


class OperatingPoint(NamedTuple):
    """One class at one threshold."""

    objects: int
    detections: int
    found: int

    @staticmethod
    def of(ranked: Ranked, threshold: float) -> "OperatingPoint":
        kept = ranked.hits[ranked.scores >= threshold]
        return OperatingPoint(ranked.wanted, len(kept), int(kept.sum()))

    @property
    def precision(self) -> float | None:
        return self.found / self.detections if self.detections else None

    @property
    def recall(self) -> float | None:
        return self.found / self.objects if self.objects else None

    @property
    def finds_few(self) -> bool:
        return self.found < LOW_RECALL * self.objects


def precision_recall(ranked: Ranked) -> tuple[Array, Array]:
    """The recall, rank by rank, and the best precision at that recall or more."""
    found = np.cumsum(ranked.hits, dtype=np.int64)
    return found / ranked.wanted, precision_envelope(found)[:-1]
