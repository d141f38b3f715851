"""Labels as a reader found them, and the checks and repairs that all formats share."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.images import Size, read_header
from frcnn_cli.errors import FrcnnError

EDGE_TOLERANCE = 1.0
"""Tools disagree by a pixel on where an image starts, so such clipping is not reported."""


class RawImage(NamedTuple):
    id: str
    path: Path
    stated_size: Size | None
    origin: str
    """Where its labels are written, for messages."""


class RawObject(NamedTuple):
    image: int
    name: str
    box: tuple[float, float, float, float]
    area: float = float("nan")
    difficult: bool = False
    crowd: bool = False
    inclusive: bool = False
    """The corners count pixels from 1 and include both ends, as VOC's do."""


@dataclass
class RawLabels:
    images: list[RawImage] = field(default_factory=list)
    objects: list[RawObject] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    """Class names by the file's own ids, in its order, where it declares them."""

    def extend(self, other: "RawLabels") -> None:
        first = len(self.images)
        self.images += other.images
        self.objects += [each._replace(image=first + each.image) for each in other.objects]
        self.categories = other.categories | self.categories


def build_dataset(raw: RawLabels, need_images: bool = True) -> Dataset:
    repairs: dict[str, list[str]] = defaultdict(list)
    classes, label_of = _merge_spellings(raw, repairs)
    objects = np.array(
        [(o.image, label_of[o.name], o.box, o.area, o.difficult, o.crowd) for o in raw.objects],
        dtype=OBJECT,
    )
    boxes = objects["box"]

    def report(repair: str, affected: NDArray[np.bool_] | np.bool_) -> None:
        for image in objects["image"][affected]:
            repairs[repair].append(raw.images[image].origin)

    for image in objects["image"][~np.isfinite(boxes).all(axis=1)]:
        raise FrcnnError(f"{raw.images[image].origin}: a box coordinate is not a finite number")
    report("swapped corners put in order", (boxes[:, :2] > boxes[:, 2:]).any(axis=1))
    boxes[:] = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    empty = (boxes[:, :2] == boxes[:, 2:]).any(axis=1)
    boxes[np.array([each.inclusive for each in raw.objects], dtype=bool), :2] -= 1

    sizes = np.zeros((len(raw.images), 2), dtype=np.int64)
    for index, image in enumerate(raw.images):
        sizes[index], stored_frame = _true_size(image, need_images, repairs)
        if stored_frame:
            own = objects["image"] == index
            boxes[own] = _turn_upright(boxes[own], stored_frame, sizes[index])

    clipped = boxes.clip(0, np.tile(sizes[objects["image"]], 2))
    empty |= (clipped[:, :2] >= clipped[:, 2:]).any(axis=1)
    report("boxes clipped to the image", (abs(clipped - boxes) > EDGE_TOLERANCE).any(1) & ~empty)
    report("boxes with no area dropped", empty)
    boxes[:] = clipped
    unstated = ~(objects["area"] > 0)
    objects["area"][unstated] = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)[unstated]
    objects = objects[~empty]
    return Dataset(
        classes=classes,
        ids=np.array([image.id for image in raw.images], dtype=str),
        paths=np.array([str(image.path) for image in raw.images], dtype=str),
        sizes=sizes,
        objects=objects[np.argsort(objects["image"], kind="stable")],
        category_ids={key: label_of.get(name, -1) for key, name in raw.categories.items()},
        repairs=dict(repairs),
    )


def _merge_spellings(
    raw: RawLabels, repairs: dict[str, list[str]]
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes that have objects, each under its commonest spelling, and every name's label."""
    uses = Counter(each.name for each in raw.objects)
    spellings: dict[str, list[str]] = defaultdict(list)
    for name, _ in uses.most_common():
        spellings[class_key(name)].append(name)
    declared = [class_key(name) for name in raw.categories.values()]
    keys = [key for key in dict.fromkeys(declared + sorted(spellings)) if key in spellings]
    for names in spellings.values():
        if len(names) > 1:
            repairs["class spellings merged"].append(" = ".join(map(repr, names)))
    labels = {key: label for label, key in enumerate(keys)}
    names = [*uses, *raw.categories.values()]
    return (
        tuple(spellings[key][0].strip() for key in keys),
        {name: labels[class_key(name)] for name in names if class_key(name) in labels},
    )


def _true_size(
    image: RawImage, need_images: bool, repairs: dict[str, list[str]]
) -> tuple[Size, int | None]:
    """The upright size, and the EXIF orientation if the labels are in the stored frame."""
    if not image.path.is_file():
        if need_images:
            raise FrcnnError(f"{image.origin}: its image {image.path} is missing")
        return image.stated_size or (2**31, 2**31), None
    size, orientation, _ = read_header(image.path)
    if orientation in (5, 6, 7, 8) and size[0] != size[1]:
        if image.stated_size == size[::-1]:
            repairs["labels of rotated photos turned upright"].append(image.origin)
            return size, orientation
        if image.stated_size == size:
            return size, None
    if orientation in range(2, 9):
        repairs["labels of rotated photos taken to be upright"].append(image.origin)
    elif image.stated_size not in (None, size):
        repairs["wrong stated sizes replaced by the image's"].append(image.origin)
    return size, None


def _turn_upright(
    boxes: NDArray[np.float64], orientation: int, size: NDArray[np.int64]
) -> NDArray[np.float64]:
    boxes = boxes[:, [1, 0, 3, 2]]
    if orientation in (6, 7):
        boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]
    if orientation in (7, 8):
        boxes[:, [1, 3]] = size[1] - boxes[:, [3, 1]]
    return boxes


def describe_repairs(dataset: Dataset, examples: int = 3) -> list[str]:
    lines = []
    for repair, places in dataset.repairs.items():
        distinct = list(dict.fromkeys(places))
        more = f" and {len(distinct) - examples} more" if len(distinct) > examples else ""
        lines.append(f"Labels: {repair} ({len(places)}): {', '.join(distinct[:examples])}{more}")
    return lines
