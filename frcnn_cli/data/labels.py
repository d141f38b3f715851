"""Labels as a reader found them, before any check or repair."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.dataset import OBJECT, joined_objects, objects_of_images
from frcnn_cli.data.mask_store import MaskRecord, MaskStore, no_mask
from frcnn_cli.data.media.images import Size

LARGEST_FRACTION = 2.0
"""Above this a coordinate is in pixels, and not a fraction that strays past the edge."""
UNNAMED = "object"
"""The class of a set whose labels name none."""

Box = tuple[float, float, float, float]


class RawImage(NamedTuple):
    id: str
    path: str
    """Where it is or, if it is not `found`, the name that the labels give it."""
    label_file: str | None
    """None for an image that is taken to hold no object."""
    stated_size: Size | None = None
    place: str = ""
    """Where in the label file, for messages."""
    found: bool = True

    @property
    def origin(self) -> str:
        return f"{self.label_file or self.path}{self.place}"


class RawObject(NamedTuple):
    image: int
    name: str
    box: Box
    difficult: bool = False
    crowd: bool = False
    mask: MaskRecord = no_mask()


@dataclass(frozen=True)
class RawLabels:
    images: list[RawImage]
    names: list[str]
    """Class names as they are spelled, in the order that the labels give them."""
    objects: NDArray[np.void]
    """`OBJECT` records, whose labels index `names`. An area of 0 is one not stated."""
    category_ids: Sequence[str] = ()
    """The file's own id for each name, where it has ids."""
    inclusive: bool = False
    """Corners count pixels from 1 and include both ends, as VOC's do."""
    relative: bool = False
    """Corners are fractions of the upright image's sides."""
    parents: Sequence[int] = ()
    """The names that only stand above others, and are no classes."""
    mask_stores: tuple[MaskStore, ...] = ()
    may_be_rotated_boxes: bool = False
    """The format writes a rotated box as it does a polygon of four corners."""

    @staticmethod
    def gather(
        images: list[RawImage],
        objects: list[RawObject],
        inclusive: bool = False,
        relative: bool = False,
        declared: Sequence[str] = (),
    ) -> "RawLabels":
        used = sorted({each.name for each in objects}, key=class_key)
        names = list(dict.fromkeys([*declared, *used]))
        labels = {name: label for label, name in enumerate(names)}
        rows = [(o.image, labels[o.name], o.box, 0, o.difficult, o.crowd, o.mask) for o in objects]
        return RawLabels(images, names, np.array(rows, dtype=OBJECT), (), inclusive, relative)

    def select(self, images: Sequence[int]) -> "RawLabels":
        """The chosen images, each once, in the given order."""
        chosen = list(dict.fromkeys(images))
        objects = objects_of_images(self.objects, np.array(chosen, np.int64), len(self.images))
        return replace(self, images=[self.images[image] for image in chosen], objects=objects)

    def without_repeats(self) -> "RawLabels":
        """An image that stands several times, under several spellings, keeps all its boxes."""
        firsts: dict[str, int] = {}
        owners = np.array(
            [firsts.setdefault(image.path, at) for at, image in enumerate(self.images)]
        )
        if len(firsts) == len(self.images):
            return self
        objects = self.objects.copy()
        objects["image"] = owners[objects["image"]]
        return replace(self, objects=objects).select(list(firsts.values()))

    def with_ids(self, ids: list[str]) -> "RawLabels":
        return replace(
            self,
            images=[RawImage(id, *image[1:]) for id, image in zip(ids, self.images, strict=True)],
        )

    @staticmethod
    def joined(parts: Sequence["RawLabels"]) -> "RawLabels":
        """Of one format. Category ids survive where the parts agree on them."""
        first, agree = parts[0], len({(*p.names, *p.category_ids) for p in parts}) == 1
        if len(parts) == 1:
            return first
        images: list[RawImage] = []
        names: list[str] = []
        parents, objects = [], []
        for part in parts:
            objects.append((moved := part.objects.copy(), part.mask_stores))
            moved["image"] += len(images)
            images += part.images
            if not agree:
                moved["label"] += len(names)
                parents += [len(names) + parent for parent in part.parents]
                names += part.names
        if len({image.id for image in images}) < len(images):
            images = [image._replace(id=image.path) for image in images]
        relative = any(part.relative for part in parts)
        rows, stores = joined_objects(objects)
        whole = replace(first, images=images, objects=rows, relative=relative, mask_stores=stores)
        return whole if agree else replace(whole, names=names, category_ids=(), parents=parents)


@dataclass
class Reading:
    """All that one format's reader made of a dataset."""

    splits: dict[str, RawLabels]
    support: list[str] = field(default_factory=list)
    """The files that were read but label no image themselves, such as lists of names."""
    unused: dict[str, str] = field(default_factory=dict)
    """Files that the reader passed over, each with the reason."""
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Each kind of liberty that was taken, with the files concerned."""

    def note(self, notes: dict[str, list[str]]) -> None:
        for kind, places in notes.items():
            self.notes[kind] += places

    def box_counts(self) -> dict[str, int]:
        """By path, for the images that are there and have labels."""
        counts = {}
        for raw in self.splits.values():
            boxes = np.bincount(raw.objects["image"], minlength=len(raw.images)).tolist()
            pairs = zip(raw.images, boxes, strict=True)
            counts.update(
                {image.path: count for image, count in pairs if image.found and image.label_file}
            )
        return counts

    def entries(self) -> int:
        return sum(len(raw.images) for raw in self.splits.values())

    def label_files(self) -> set[str]:
        return {
            image.label_file
            for raw in self.splits.values()
            for image in raw.images
            if image.label_file
        }

    def leave_out(self, paths: Collection[str]) -> None:
        for split, raw in self.splits.items() if paths else ():
            self.splits[split] = raw.select(
                [at for at, image in enumerate(raw.images) if image.path not in paths]
            )
