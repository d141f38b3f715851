"""Labels as a reader found them, and the checks and repairs that all formats share."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.media.images import Size, plain_jpeg_size, read_header
from frcnn_cli.errors import FrcnnError

EDGE_TOLERANCE = 1.0
"""Tools disagree by a pixel on where an image starts, so such clipping is not reported."""

LARGEST_FRACTION = 2.0
"""Above this a coordinate is in pixels, and not a fraction that strays past the edge."""

Repairs = dict[str, list[str]]


class RawImage(NamedTuple):
    id: str
    path: str | Path
    stated_size: Size | None
    origin: str
    """Where its labels are written, for messages."""


class RawObject(NamedTuple):
    image: int
    name: str
    box: tuple[float, float, float, float]
    difficult: bool = False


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

    @staticmethod
    def gather(
        images: list[RawImage],
        objects: list[RawObject],
        declared: Sequence[str] = (),
        inclusive: bool = False,
        relative: bool = False,
    ) -> "RawLabels":
        names = list(declared) or sorted({each.name for each in objects}, key=class_key)
        labels = {name: label for label, name in enumerate(names)}
        rows = [(o.image, labels[o.name], o.box, 0, o.difficult, False) for o in objects]
        ids = [str(number) for number in range(len(declared))]
        return RawLabels(images, names, np.array(rows, dtype=OBJECT), ids, inclusive, relative)

    def __add__(self, other: "RawLabels") -> "RawLabels":
        moved = other.objects.copy()
        moved["image"] += len(self.images)
        moved["label"] += len(self.names)
        objects = np.concatenate([self.objects, moved])
        images, names = self.images + other.images, self.names + other.names
        return RawLabels(images, names, objects, (), self.inclusive, self.relative)


def build_dataset(raw: RawLabels, need_images: bool = True) -> Dataset:
    repairs: Repairs = defaultdict(list)
    classes, labels = _merge_spellings(raw, repairs)
    objects = raw.objects[np.argsort(raw.objects["image"], kind="stable")]
    objects["label"] = labels[objects["label"]]
    boxes, owners = objects["box"], objects["image"]

    def report(repair: str, affected: NDArray[np.bool_] | np.bool_) -> None:
        for image in owners[affected]:
            repairs[repair].append(raw.images[image].origin)

    for image in owners[~np.isfinite(boxes).all(axis=1)]:
        raise FrcnnError(f"{raw.images[image].origin}: a box coordinate is not a finite number")
    low, high = boxes[:, :2].copy(), boxes[:, 2:].copy()
    report("swapped corners put in order", (low > high).any(axis=1))
    empty = (low == high).any(axis=1)
    boxes[:, :2], boxes[:, 2:] = np.minimum(low, high) - raw.inclusive, np.maximum(low, high)

    measured = [_true_size(image, need_images or raw.relative, repairs) for image in raw.images]
    sizes = np.array([size for size, _ in measured], dtype=np.int64).reshape(-1, 2)
    corners = np.tile(sizes, 2)[owners]
    if raw.relative:
        boxes *= corners
    else:
        stored_frames = np.array([frame for _, frame in measured], dtype=np.int64)
        _turn_upright(boxes, stored_frames[owners], corners)

    clipped = boxes.clip(0, corners)
    empty |= (clipped[:, :2] >= clipped[:, 2:]).any(axis=1)
    report("boxes clipped to the image", (abs(clipped - boxes) > EDGE_TOLERANCE).any(1) & ~empty)
    report("boxes with no area dropped", empty)
    boxes[:] = clipped
    box_areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    objects["area"] = np.where(objects["area"] > 0, objects["area"], box_areas)
    return Dataset(
        classes=classes,
        ids=np.array([image.id for image in raw.images], dtype=str),
        paths=np.array([str(image.path) for image in raw.images], dtype=str),
        sizes=sizes,
        objects=objects[~empty],
        category_ids=dict(zip(raw.category_ids, labels.tolist(), strict=False)),
        repairs=dict(repairs),
    )


def _merge_spellings(raw: RawLabels, repairs: Repairs) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The classes that have objects, each in its commonest spelling; each name's label or -1."""
    uses = np.bincount(raw.objects["label"], minlength=len(raw.names))
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in zip(raw.names, uses.tolist(), strict=True):
        if count:
            spellings[class_key(name)][name] += count
    for names in spellings.values():
        if len(names) > 1:
            repairs["class spellings merged"].append(" = ".join(map(repr, names)))
    labels = {key: label for label, key in enumerate(spellings)}
    return (
        tuple(names.most_common(1)[0][0].strip() for names in spellings.values()),
        np.array([labels.get(class_key(name), -1) for name in raw.names], dtype=np.int64),
    )


def _true_size(image: RawImage, need_images: bool, repairs: Repairs) -> tuple[Size, int]:
    """The upright size; and the EXIF orientation if the labels are in the stored frame, else 0."""
    if (plain := plain_jpeg_size(image.path)) and image.stated_size in (None, plain):
        return plain, 0
    if not os.path.isfile(image.path):
        if need_images:
            raise FrcnnError(f"{image.origin}: its image {image.path} is missing")
        return image.stated_size or (2**31, 2**31), 0
    size, orientation, *_ = read_header(Path(image.path))
    if orientation in (5, 6, 7, 8) and size[0] != size[1]:
        if image.stated_size == size[::-1]:
            repairs["labels of rotated photos turned upright"].append(image.origin)
            return size, orientation
        if image.stated_size == size:
            return size, 0
    if orientation in range(2, 9):
        repairs["labels of rotated photos taken to be upright"].append(image.origin)
    elif image.stated_size not in (None, size):
        repairs["wrong stated sizes replaced by the image's"].append(image.origin)
    return size, 0


def _turn_upright(
    boxes: NDArray[np.float64], orientations: NDArray[np.int64], corners: NDArray[np.int64]
) -> None:
    boxes[orientations > 0] = boxes[orientations > 0][:, [1, 0, 3, 2]]
    for axis, mirrored in ((0, (6, 7)), (1, (7, 8))):
        rows = np.isin(orientations, mirrored)
        boxes[rows, axis::2] = corners[rows, axis::2] - boxes[rows, axis::2][:, ::-1]


def describe_repairs(dataset: Dataset, examples: int | None = 3) -> list[str]:
    lines = []
    for repair, places in dataset.repairs.items():
        distinct = list(dict.fromkeys(places))
        shown = distinct[:examples]
        more = f" and {len(distinct) - len(shown)} more" if distinct != shown else ""
        lines.append(f"Labels: {repair} ({len(places)}): {', '.join(shown)}{more}")
    return lines
