"""What `detect --score T` would keep, for every T: the basis of precision and recall.

From `LEAST_SCORE_FOR_COUNTING` up, `detect` may give an object one class only. AP never does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.detections import Detections
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.matches import Matches
from frcnn_cli.evaluation.results import Predictions
from frcnn_cli.evaluation.thresholds import ThresholdCurve
from frcnn_cli.inference.suppression import LEAST_SCORE_FOR_COUNTING, suppress


@dataclass(frozen=True)
class Counting:
    whole: Matches
    suppressed: Matches
    """What counts from `LEAST_SCORE_FOR_COUNTING` up."""

    @classmethod
    def of(cls, assessment: Assessment) -> Self:
        """Another program's detections are counted as they are."""
        found, whole = assessment.found, assessment.matches
        if not found.exclusive_classes or (kept := _one_class_each(found)).all():
            return cls(whole, whole)
        confident = found.where(kept & (found.table["score"] >= LEAST_SCORE_FOR_COUNTING))
        return cls(whole, Assessment(assessment.dataset, confident, assessment.metric).matches)

    def above(self, threshold: float) -> Matches:
        is_high = threshold >= LEAST_SCORE_FOR_COUNTING
        return (self.suppressed if is_high else self.whole).above(threshold)

    def curves(self) -> tuple[ThresholdCurve, dict[str, ThresholdCurve]]:
        """Of all classes together, and of each."""
        low, high = self.whole.by_class(), self.suppressed.by_class()

        def curve(*names: str) -> ThresholdCurve:
            whole = ThresholdCurve.of([low[name] for name in names])
            if self.suppressed is self.whole:
                return whole
            upper = ThresholdCurve.of([high[name] for name in names if name in high])
            return whole.replaced_from(LEAST_SCORE_FOR_COUNTING, upper)

        return curve(*low), {name: curve(name) for name in low}


def _one_class_each(found: Predictions) -> NDArray[np.bool_]:
    """False for each detection that `detect` drops for a better one of another class."""
    table = found.table
    rows = np.flatnonzero(table["score"] >= LEAST_SCORE_FOR_COUNTING)
    rows = rows[np.lexsort((-table["score"][rows], table["image"][rows]))]
    kept = np.ones(len(table), bool)
    for own in np.split(rows, np.flatnonzero(np.diff(table["image"][rows])) + 1):
        columns = table["box"][own], table["score"][own], table["label"][own]
        image = Detections(*columns, found.classes, 0, 0, extras={"rows": own})
        kept[own] = False
        kept[suppress(image).extras["rows"]] = True
    return kept
