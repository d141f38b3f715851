"""Whether two runtimes found the same things."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frcnn_cli.inference.backend import Outputs

BOX_TOLERANCE = 0.1
SCORE_TOLERANCE = 1e-3


class Agreement(NamedTuple):
    matched: int
    total: int

    @staticmethod
    def sum(parts: Sequence["Agreement"]) -> "Agreement":
        return Agreement(sum(part.matched for part in parts), sum(part.total for part in parts))

    @property
    def share(self) -> float:
        return self.matched / self.total if self.total else 1.0


def compare(first: Outputs, second: Outputs, slack: float = 1) -> Agreement:
    """Count the detections that have a twin on the other side, in any order.

    Runtimes round differently, so near-ties may swap places or fall either side of a cut.
    """
    matched = total = 0
    for image, (ours, theirs) in enumerate(zip(first[3], second[3], strict=True)):
        boxes, scores, labels = (
            np.abs(one[image][:ours, None] - other[image][None, :theirs])
            for one, other in zip(first[:3], second[:3], strict=True)
        )
        twins = (
            (labels == 0)
            & (scores <= slack * SCORE_TOLERANCE)
            & (boxes <= slack * BOX_TOLERANCE).all(axis=2)
        )
        matched += int(min(twins.any(axis=1).sum(), twins.any(axis=0).sum()))
        total += int(max(ours, theirs))
    return Agreement(matched, total)
