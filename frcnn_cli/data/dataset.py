"""Labelled images, whatever format they came in."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.detections import Detections

OBJECT = np.dtype(
    [
        ("image", np.int64),
        ("label", np.int64),
        ("box", np.float64, 4),
        ("area", np.float64),
        ("difficult", np.bool_),
        ("crowd", np.bool_),
    ]
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Held in arrays, which loader processes share without copying."""

    classes: tuple[str, ...]
    ids: NDArray[np.str_]
    """Each image's name in its label files."""
    paths: NDArray[np.str_]
    sizes: NDArray[np.int64]
    """Upright width and height."""
    objects: NDArray[np.void]
    """`OBJECT` records, ordered by image."""
    category_ids: dict[str, int] = field(default_factory=dict)
    """From a COCO file's own category ids to labels."""
    repairs: dict[str, list[str]] = field(default_factory=dict)
    """Each kind of repair, with the file concerned each time that it was made."""

    def __len__(self) -> int:
        return len(self.ids)

    def path(self, image: int) -> Path:
        return Path(self.paths[image])

    def objects_in(self, image: int) -> NDArray[np.void]:
        owners = self.objects["image"]
        return self.objects[bisect_left(owners, image) : bisect_left(owners, image + 1)]

    def truth(self, image: int) -> Detections:
        """An image's objects in the form that gets drawn."""
        own = self.objects_in(image)
        size = self.sizes[image].tolist()
        return Detections(own["box"], np.ones(len(own)), own["label"], self.classes, *size)

    def subset(self, images: Sequence[int] | NDArray[np.integer]) -> "Dataset":
        """The chosen images, in their present order."""
        chosen = np.zeros(len(self), dtype=bool)
        chosen[np.asarray(images, dtype=np.int64)] = True
        objects = self.objects[chosen[self.objects["image"]]]
        objects["image"] = (np.cumsum(chosen) - 1)[objects["image"]]
        return replace(
            self,
            ids=self.ids[chosen],
            paths=self.paths[chosen],
            sizes=self.sizes[chosen],
            objects=objects,
        )

    def sample(self, count: int, seed: int) -> "Dataset":
        return self.subset(np.random.default_rng(seed).permutation(len(self))[:count])

    def having_ids(self, ids: Sequence[str] | NDArray[np.str_], invert: bool = False) -> "Dataset":
        return self.subset(np.flatnonzero(np.isin(self.ids, ids, invert=invert)))
