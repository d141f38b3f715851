"""A dataset's detections as one table, and the scores computed from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError

RESULT = np.dtype(
    [("image", np.int64), ("label", np.int64), ("box", np.float64, 4), ("score", np.float64)]
)
"""`image` and `label` index the dataset's images and classes."""


@dataclass(frozen=True)
class Score:
    """Fractions of 1. A figure with no object to measure it on is None."""

    metric: str
    map: float | None
    per_class: dict[str, float]
    stats: dict[str, float | None] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return "Recall at IoU 0.5" if self.metric == "recall" else f"mAP ({self.metric})"

    @property
    def required_map(self) -> float:
        if self.map is None:
            raise FrcnnError("These images hold no object to measure precision on.")
        return self.map


def tabulate(found: Sequence[Detections], classes: Sequence[str]) -> NDArray[np.void]:
    """One model's detections, image by image, without those of classes not in `classes`."""
    table = np.zeros(sum(map(len, found)), dtype=RESULT)
    if found:
        labels = np.array(match_classes(found[0].classes, classes))
        table["image"] = np.repeat(np.arange(len(found)), [len(each) for each in found])
        table["label"] = labels[np.concatenate([each.class_ids for each in found])]
        table["box"] = np.concatenate([each.boxes for each in found])
        table["score"] = np.concatenate([each.scores for each in found])
    return table[table["label"] >= 0]
