"""What a detector found in one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.errors import UsageError
from frcnn_cli.masks import MaskPatch, decode, encode, paste

MASKS, RUN_LENGTHS = "masks", "run_lengths"
"""The two forms of masks in `Detections.extras`: a model's `[K, M, M]` probabilities within each
box, and `[K]` objects, each COCO's compressed run lengths or None."""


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
    snaps_masks: bool = False
    """The model pastes its masks as torchvision does."""

    @property
    def labels(self) -> list[str]:
        return [self.classes[class_id] for class_id in self.class_ids]

    @property
    def has_masks(self) -> bool:
        return MASKS in self.extras or RUN_LENGTHS in self.extras

    @property
    def masks(self) -> NDArray[np.bool_]:
        """`[K, height, width]`, made anew on each use. `mask_patches` takes far less memory."""
        if not self.has_masks:
            raise UsageError("These detections have no masks. Ask with Detector(masks=True).")
        masks = np.zeros((len(self), self.height, self.width), dtype=bool)
        for mask, patch in zip(masks, self.mask_patches(), strict=True):
            if patch:
                mask[patch.window] = patch.pixels
        return masks

    def mask_patches(self) -> Iterator[MaskPatch | None]:
        """Each mask within its own bounds; None for an object that has none."""
        size = self.width, self.height
        if MASKS in self.extras:
            pairs = zip(self.extras[MASKS], self.boxes, strict=True)
            return (paste(cells, box, size, self.snaps_masks) for cells, box in pairs)
        return (None if text is None else decode(text, size) for text in self.run_lengths())

    def run_lengths(self) -> list[str | None]:
        """Each mask as COCO's compressed `counts`; None for an object that has none."""
        if MASKS in self.extras:
            size = self.width, self.height
            return [encode(patch, size) for patch in self.mask_patches() if patch]
        return list(self.extras.get(RUN_LENGTHS, [None] * len(self)))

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
        masks = [each.get("mask", {}).get("counts") for each in record["detections"]]
        extras = {RUN_LENGTHS: np.array(masks, dtype=object)} if any(masks) else {}
        return Detections(boxes.reshape(-1, 4), scores, class_ids, classes, *size, extras=extras)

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
                | ({"mask": {"size": [self.height, self.width], "counts": mask}} if mask else {})
                for each, mask in zip(self, self.run_lengths(), strict=True)
            ],
        }
