"""Whether two runtimes found the same things."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frcnn_cli.inference.backends.base import Outputs

BOX_TOLERANCE = 0.1
SCORE_TOLERANCE = 1e-3
"""For scores, and for any further output that is not a whole number."""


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
    for image, (ours, theirs) in enumerate(zip(first["counts"], second["counts"], strict=True)):
        twins = np.ones((ours, theirs), dtype=bool)
        for name in first.keys() - {"counts"}:
            one, other = first[name][image][:ours, None], second[name][image][None, :theirs]
            tolerance = BOX_TOLERANCE if name == "boxes" else SCORE_TOLERANCE
            close = (
                np.abs(one - other) <= slack * tolerance if one.dtype.kind == "f" else one == other
            )
            twins &= close.all(axis=tuple(range(2, close.ndim)))
        matched += int(min(twins.any(axis=1).sum(), twins.any(axis=0).sum()))
        total += int(max(ours, theirs))
    return Agreement(matched, total)
