"""What a detector found in one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Detection(NamedTuple):
    label: str
    class_id: int
    score: float
    box: tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first. Boxes are `[x1, y1, x2, y2]` in the upright image."""

    boxes: NDArray[np.floating]
    scores: NDArray[np.floating]
    class_ids: NDArray[np.integer]
    classes: tuple[str, ...]
    """The names that `class_ids` index."""
    width: int
    height: int
    capped: bool = False
    """The model's detection limit was reached, so the image may hold more objects."""
    extras: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The model's further outputs by name, each with a row for every detection."""

    @property
    def labels(self) -> list[str]:
        return [self.classes[class_id] for class_id in self.class_ids]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        rows = zip(self.class_ids.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        for class_id, score, box in rows:
            yield Detection(self.classes[class_id], class_id, score, tuple(box))

    def __getitem__(self, which: Any) -> "Detections":
        """The detections that an index, slice, index array or boolean mask picks."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            class_ids=self.class_ids[rows],
            extras={name: values[rows] for name, values in self.extras.items()},
        )

    @staticmethod
    def concatenate(parts: Sequence["Detections"]) -> "Detections":
        """The rows of all `parts`, in order, with the first one's classes and size."""
        return replace(
            parts[0],
            boxes=np.concatenate([part.boxes for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            class_ids=np.concatenate([part.class_ids for part in parts]),
            extras={
                name: np.concatenate([part.extras[name] for part in parts])
                for name in parts[0].extras
            },
        )

    def __repr__(self) -> str:
        found = ", ".join(f"{each.label} {each.score:.2f}" for each in self)
        return f"<Detections in {self.width}x{self.height}: {found or 'none'}>"

    @staticmethod
    def from_dict(record: dict[str, Any], classes: tuple[str, ...]) -> "Detections":
        """The inverse of `to_dict`."""
        boxes, scores, class_ids = (
            np.array([each[key] for each in record["detections"]], dtype=kind)
            for key, kind in (("box", float), ("score", float), ("class_id", int))
        )
        size = record["width"], record["height"]
        return Detections(boxes.reshape(-1, 4), scores, class_ids, classes, *size)

    def to_dict(self) -> dict[str, Any]:
        """The `width`, `height` and `detections` of the JSON that `frcnn detect` writes."""
        return {
            "width": self.width,
            "height": self.height,
            "detections": [
                {
                    "label": each.label,
                    "class_id": each.class_id,
                    "score": round(each.score, 6),
                    "box": [round(value, 3) for value in each.box],
                }
                for each in self
            ],
        }
