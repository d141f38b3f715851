"""Labelled images, whatever format they came in."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.content.survey import SURVEY
from frcnn_cli.data.mask_repairs import are_upright_rectangles, quadrilaterals
from frcnn_cli.data.mask_store import MASK, NONE, MaskStore
from frcnn_cli.detections import RUN_LENGTHS, Detections
from frcnn_cli.masks import MaskPatch, decode

OBJECT = np.dtype(
    [
        ("image", np.int64),
        ("label", np.int64),
        ("box", np.float64, 4),
        ("area", np.float64),
        ("difficult", np.bool_),
        ("crowd", np.bool_),
        ("mask", MASK),
    ]
)


def objects_of_images(
    objects: NDArray[np.void], images: NDArray[np.int64], count: int
) -> NDArray[np.void]:
    """The objects of some of `count` images, numbered and ordered as `images` lists those."""
    places = np.full(count, -1)
    places[images] = np.arange(len(images))
    owners = places[objects["image"]]
    rows = np.flatnonzero(owners >= 0)
    rows = rows[np.argsort(owners[rows], kind="stable")]
    chosen = objects.take(rows)
    chosen["image"] = owners[rows]
    return chosen


def joined_objects(
    parts: Sequence[tuple[NDArray[np.void], tuple[MaskStore, ...]]],
) -> tuple[NDArray[np.void], tuple[MaskStore, ...]]:
    """Objects with the stores of their masks, as one. No mask is copied."""
    objects = np.concatenate([own for own, _ in parts])
    firsts = np.cumsum([0, *(len(stores) for _, stores in parts[:-1])], dtype=np.uint32)
    objects["mask"]["store"] += np.repeat(firsts, [len(own) for own, _ in parts])
    return objects, tuple(store for _, stores in parts for store in stores)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Held in arrays, which loader processes share without copying."""

    classes: tuple[str, ...]
    """The whole set's, whether or not these images hold one of each."""
    ids: NDArray[np.str_]
    """Each image's name in its label files."""
    paths: NDArray[np.str_]
    sizes: NDArray[np.int64]
    """Upright width and height."""
    objects: NDArray[np.void]
    """`OBJECT` records, ordered by image."""
    category_ids: dict[str, int] = field(default_factory=dict)
    """From the label files' own class ids to labels; -1 for an id that is no class."""
    repairs: dict[str, list[str]] = field(default_factory=dict)
    """Each kind of repair, with the file concerned each time that it was made."""
    fingerprints: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, SURVEY))
    """Each image's `SURVEY` record, which knows it by content once it has been decoded."""
    mask_stores: tuple[MaskStore, ...] = ()
    """What the objects' `mask` fields refer to."""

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
        width, height = self.sizes[image].tolist()
        masks = self.run_lengths_in(image)
        extras = {RUN_LENGTHS: np.array(masks, dtype=object)} if any(masks) else {}
        return Detections(
            own["box"], np.ones(len(own)), own["label"], self.classes, width, height, extras=extras
        )

    @property
    def masked(self) -> NDArray[np.bool_]:
        """Which of `objects` have a mask."""
        return self.objects["mask"]["form"] != NONE

    @property
    def has_outlines(self) -> bool:
        """Whether there are masks to learn from: of objects, and more than their boxes."""
        own = self.objects.compress(self.masked & ~self.objects["crowd"])
        corners = quadrilaterals(own, self.mask_stores, self.sizes)
        return corners is None or not are_upright_rectangles(corners)

    def run_lengths_in(self, image: int) -> list[str | None]:
        """For each of `objects_in`: COCO's compressed `counts` in the upright image, or None."""
        size = tuple(self.sizes[image].tolist())
        return [
            self.mask_stores[mask["store"]].run_lengths(mask, size) if mask["form"] else None
            for mask in self.objects_in(image)["mask"]
        ]

    def mask_patches_in(self, image: int) -> list[MaskPatch | None]:
        """As `run_lengths_in`, as pixels. A sliver of a polygon may cover none."""
        size = tuple(self.sizes[image].tolist())
        return [None if text is None else decode(text, size) for text in self.run_lengths_in(image)]

    def box_counts(self) -> NDArray[np.int64]:
        """By class."""
        return np.bincount(self.objects["label"], minlength=len(self.classes))

    def reordered(self, images: NDArray[np.int64]) -> "Dataset":
        """The chosen images, in the given order. None may be chosen twice."""
        return replace(
            self,
            ids=self.ids[images],
            paths=self.paths[images],
            sizes=self.sizes[images],
            objects=objects_of_images(self.objects, images, len(self)),
            fingerprints=self.fingerprints[images] if len(self.fingerprints) else self.fingerprints,
        )

    def subset(self, images: Sequence[int] | NDArray[np.integer]) -> "Dataset":
        """The chosen images, in their present order."""
        return self.reordered(np.unique(np.asarray(images, dtype=np.int64)))

    def where(self, chosen: NDArray[np.bool_]) -> "Dataset":
        return self.reordered(np.flatnonzero(chosen))

    def sample(self, count: int, seed: int) -> "Dataset":
        return self.subset(np.random.default_rng(seed).permutation(len(self))[:count])

    def having_ids(self, ids: Sequence[str] | NDArray[np.str_], invert: bool = False) -> "Dataset":
        return self.where(np.isin(self.ids, ids, invert=invert))

    def relabelled(self, classes: tuple[str, ...]) -> "Dataset":
        """Under another class list, matched by name. Objects of a class that it lacks go."""
        if classes == self.classes:
            return self
        labels = np.array([*match_classes(self.classes, classes), -1])
        objects = self.objects.copy()
        objects["label"] = labels[objects["label"]]
        ids = {key: int(labels[label]) for key, label in self.category_ids.items()}
        return replace(
            self, classes=classes, objects=objects[objects["label"] >= 0], category_ids=ids
        )

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        """Of datasets with one class list.

        An image file that several of them label counts once, with each class's boxes from the
        first part that has that class in it.
        """
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        objects, stores = joined_objects([(part.objects, part.mask_stores) for part in parts])
        ids, paths, sizes, fingerprints = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("ids", "paths", "sizes", "fingerprints")
        )
        starts = np.cumsum([0, *map(len, parts[:-1])])
        entries = objects["image"] + np.repeat(starts, [len(part.objects) for part in parts])
        _, firsts, files = np.unique(paths, return_index=True, return_inverse=True)
        objects["image"] = firsts[files[entries]]
        pairs = objects["image"] * len(parts[0].classes) + objects["label"]
        _, earliest, pair = np.unique(pairs, return_index=True, return_inverse=True)
        objects = objects[entries == entries[earliest[pair]]]
        if len(np.unique(ids[firsts])) < len(firsts):
            ids = paths
        repairs: dict[str, list[str]] = defaultdict(list)
        for part in parts:
            for kind, places in part.repairs.items():
                repairs[kind] += places
        agree = all(part.category_ids == parts[0].category_ids for part in parts)
        category_ids = parts[0].category_ids if agree else {}
        whole = Dataset(
            parts[0].classes, ids, paths, sizes, objects, category_ids, dict(repairs), fingerprints
        )
        return replace(whole, mask_stores=stores).reordered(np.sort(firsts))
