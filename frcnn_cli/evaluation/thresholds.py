"""What each score threshold would find, and the ones worth choosing."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from frcnn_cli.evaluation.matches import Ranked
from frcnn_cli.evaluation.voc_ap import precision_envelope
from frcnn_cli.geometry import Array


class OperatingPoint(NamedTuple):
    """What one threshold keeps."""

    objects: int
    detections: int
    found: int

    @property
    def precision(self) -> float | None:
        return self.found / self.detections if self.detections else None

    @property
    def recall(self) -> float | None:
        return self.found / self.objects if self.objects else None

    @property
    def f1(self) -> float:
        return 2 * self.found / max(1, self.objects + self.detections)


class ThresholdCurve(NamedTuple):
    """A choice of threshold is None where none that qualifies finds an object."""

    thresholds: Array
    """Every distinct score, falling."""
    detections: Array
    found: Array
    objects: int

    @staticmethod
    def of(classes: Collection[Ranked]) -> "ThresholdCurve":
        """Over all of `classes` together. Each detection of a class with no object is false."""
        scores = np.concatenate([np.zeros(0), *(each.scores for each in classes)])
        hits = np.concatenate([np.zeros(0, bool), *(each.hits for each in classes)])
        order = np.argsort(-scores, kind="stable")
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf) < 0)  # Ties go together.
        wanted = sum(each.wanted for each in classes)
        return ThresholdCurve(scores[order][ends], ends + 1, np.cumsum(hits[order])[ends], wanted)

    def replaced_from(self, border: float, upper: "ThresholdCurve") -> "ThresholdCurve":
        """With the points of `upper` for thresholds of `border` and more."""
        just_under = border - 1e-7
        high, low = upper.thresholds >= border, self.thresholds < just_under
        between = just_under, *self.at(just_under)[1:]
        thresholds, detections, found = (
            np.concatenate([theirs[high], [point], ours[low]])
            for theirs, point, ours in zip(upper[:3], between, self[:3], strict=True)
        )
        return ThresholdCurve(thresholds, detections, found, self.objects)

    @property
    def precision(self) -> Array:
        return self.found / np.maximum(1, self.detections)

    @property
    def recall(self) -> Array:
        return self.found / max(1, self.objects)

    @property
    def f1(self) -> Array:
        return 2 * self.found / np.maximum(1, self.detections + self.objects)

    def at(self, threshold: float) -> OperatingPoint:
        if (last := int((self.thresholds >= threshold).sum()) - 1) < 0:
            return OperatingPoint(self.objects, 0, 0)
        return OperatingPoint(self.objects, int(self.detections[last]), int(self.found[last]))

    def for_best_f1(self) -> float | None:
        return self._maximising(self.f1)

    def for_precision(self, least: float) -> float | None:
        """The one that finds the most, of those with this precision or more."""
        return self._maximising(self.found * (self.precision >= least))

    def for_best_precision(self) -> float | None:
        return self.for_precision(self.precision.max(initial=0))

    def _maximising(self, merit: Array) -> float | None:
        """As short a number as keeps the same detections."""
        if not merit.any():
            return None
        at = int(merit.argmax())
        exact, lower = float(self.thresholds[at]), self.thresholds[at + 1 :].max(initial=-np.inf)
        shortened = (float(np.floor(exact * 10**n)) / 10**n for n in range(3, 9))
        # A detector compares in float32, where a number just above `lower` would become it.
        fits = (
            each for each in shortened if np.float32(lower) < np.float32(each) and each <= exact
        )
        return next(fits, exact)


def precision_recall(ranked: Ranked) -> tuple[Array, Array]:
    """The recall, rank by rank, and the best precision at that recall or more."""
    found = np.cumsum(ranked.hits, dtype=np.int64)
    return found / ranked.wanted, precision_envelope(found)[:-1]
