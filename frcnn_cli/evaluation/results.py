"""A dataset's detections as one table, and the scores computed from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import to_xywh

MASK_AP = "coco-mask-ap"
METRICS = ("coco-ap", MASK_AP, "voc07", "voc12", "imagenet-loc", "recall")
_NOT_AP = {
    "recall": ("Recall at IoU 0.5", "recall"),
    "imagenet-loc": ("Top-5 localisation accuracy", "accuracy"),
}

RESULT = np.dtype(
    [("image", np.int64), ("label", np.int64), ("box", np.float64, 4), ("score", np.float64)]
)
"""`image` and `label` index the dataset's images and classes."""
MASK_RESULT = np.dtype([*RESULT.descr, ("area", np.float64), ("mask", object)])
"""With COCO's compressed run lengths. `area` is what sorts a detection by size: as in
pycocotools, that of its box, unless it was saved without one."""


def has_masks(results: NDArray[np.void]) -> bool:
    return results.dtype == MASK_RESULT


def with_masks(results: NDArray[np.void], run_lengths: Sequence[str | None]) -> NDArray[np.void]:
    """`RESULT` rows as `MASK_RESULT` rows."""
    table = np.zeros(len(results), MASK_RESULT)
    for name in RESULT.names or ():
        table[name] = results[name]
    table["area"], table["mask"] = to_xywh(table["box"])[:, 2:].prod(axis=1), run_lengths
    return table


@dataclass(frozen=True)
class Score:
    """Fractions of 1. A figure with no object to measure it on is None."""

    metric: str
    map: float | None
    per_class: dict[str, float]
    stats: dict[str, float | None] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return _NOT_AP[self.metric][0] if self.metric in _NOT_AP else f"mAP ({self.metric})"

    @property
    def class_figure(self) -> str:
        """What `per_class` holds."""
        return _NOT_AP[self.metric][1] if self.metric in _NOT_AP else "AP"

    @property
    def required_map(self) -> float:
        if self.map is None:
            raise FrcnnError("These images hold no object to measure precision on.")
        return self.map


@dataclass(frozen=True, eq=False)
class Predictions:
    """All that a detector found in a dataset, whether or not the dataset knows its classes."""

    table: NDArray[np.void]
    """`RESULT` or `MASK_RESULT` rows, whose labels index `classes`."""
    classes: tuple[str, ...]
    exclusive_classes: bool = False
    """`detect` would give each of their objects one class only."""

    @staticmethod
    def of(found: Sequence[Detections]) -> "Predictions":
        """From one model's detections, image by image."""
        table = np.zeros(sum(map(len, found)), dtype=RESULT)
        if found:
            table["image"] = np.repeat(np.arange(len(found)), [len(each) for each in found])
            table["label"] = np.concatenate([each.class_ids for each in found])
            table["box"] = np.concatenate([each.boxes for each in found])
            table["score"] = np.concatenate([each.scores for each in found])
        if any(each.has_masks for each in found):
            table = with_masks(table, [text for each in found for text in each.run_lengths()])
        return Predictions(table, found[0].classes if found else ())

    def where(self, kept: NDArray[np.bool_]) -> "Predictions":
        return replace(self, table=self.table[kept])

    def of_images(self, chosen: NDArray[np.bool_]) -> "Predictions":
        """Numbered as in `dataset.where(chosen)`."""
        table = self.table[chosen[self.table["image"]]]
        table["image"] = (np.cumsum(chosen) - 1)[table["image"]]
        return replace(self, table=table)

    def within(self, classes: Sequence[str]) -> NDArray[np.void]:
        """The rows of these `classes`, with labels that index them."""
        table = self.table.copy()
        table["label"] = np.array(match_classes(self.classes, classes), np.int64)[table["label"]]
        return table[table["label"] >= 0]

    def count_outside(self, classes: Sequence[str]) -> dict[str, int]:
        """The number of detections of each class that is not among `classes`, most first."""
        counts = np.bincount(self.table["label"], minlength=len(self.classes)).tolist()
        rows = zip(self.classes, match_classes(self.classes, classes), counts, strict=True)
        outside = [(name, count) for name, label, count in rows if count and label < 0]
        return dict(sorted(outside, key=lambda each: -each[1]))


def tabulate(found: Sequence[Detections], classes: Sequence[str]) -> NDArray[np.void]:
    """One model's detections, image by image, without those of classes not in `classes`."""
    return Predictions.of(found).within(classes)
