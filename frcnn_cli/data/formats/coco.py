"""COCO JSON."""

import codecs
import mmap
import os
import re
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import OBJECT
from frcnn_cli.data.formats.coco_masks import read_masks
from frcnn_cli.data.formats.mentions import locate_images, splits_of_files
from frcnn_cli.data.formats.tools.label_studio import is_tasks
from frcnn_cli.data.labels import RawImage, RawLabels, Reading
from frcnn_cli.data.mask_store import POLYGONS, RUNS, MaskCollector, MaskStore, bounds
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.data.text import parse_json, read_text
from frcnn_cli.data.tree import Tree, split_name
from frcnn_cli.errors import FrcnnError

Id = int | float | str
_Side = Annotated[float, msgspec.Meta(gt=-(2**31), lt=2**31)]
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: _Side | None = None
    height: _Side | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    area: float | None = None
    iscrowd: bool | None = None


class _Category(msgspec.Struct):
    id: Id
    name: Annotated[str, msgspec.Meta(pattern=r"\S")] | int
    supercategory: str | int | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def id_text(value: object) -> str:
    """The same text for an id written as `7`, `7.0` or `"7"`."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _is_coco(path: str) -> bool:
    start = file_start(path, 1 << 16).replace(b"\0", b"")
    keys = rb'"(images|annotations|categories)"\s*:\s*\['
    is_other = split_name(path)[0].startswith(_OTHER_TASKS)
    return not is_other and bool(re.search(keys, start)) and not is_tasks(start)


def _lacks(path: str, key: bytes) -> bool:
    """Whether a file that was not cut short has no such key."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return text.find(key) < 0 and text[-64:].rstrip().endswith(b"}")


def _label_files(tree: Tree) -> list[str]:
    """Not a bare list of classes, as Label Studio's `notes.json`, or of a test split's images."""
    files = [path for path in tree.files(".json") if _is_coco(path)]
    labelled = [path for path in files if not _lacks(path, b'"annotations"')]
    return labelled or [path for path in files if not _lacks(path, b'"images"')]


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    """The `named` file, or else all of the tree's."""
    files = [str(named)] if named else _label_files(tree)
    parts = [read_file(Path(file)) for file in files]
    return (
        locate_images(tree, list(zip(splits_of_files(tree, files), parts, strict=True)))
        if files
        else None
    )


def read_official(path: Path, images: Path) -> RawLabels:
    labels = read_file(path)
    labels.images[:] = [
        image._replace(path=f"{images}{os.sep}{image.path}") for image in labels.images
    ]
    return labels


def read_file(path: Path) -> RawLabels:
    """Each image's path is still the `file_name` that the file states."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)  # As text it would take twice as long.
    try:
        file = msgspec.json.decode(text, type=_File, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        parse_json(read_text(path), path)  # Names the line, if the JSON itself is broken.
        raise FrcnnError(f"{path}: not COCO labels: {error}") from None

    del text
    # pycocotools goes through images by id, which decides the order of tied scores.
    ids = [id_text(image.id) for image in file.images]
    order = sorted(range(len(ids)), key=lambda at: (len(ids[at]), ids[at]))
    images, label_file = [], str(path)
    for at in order:
        image = file.images[at]
        width, height = round(image.width or 0), round(image.height or 0)
        size = (width, height) if width > 0 < height else None
        images.append(RawImage(ids[at], image.file_name, label_file, size, f" ({image.file_name})"))
    category_ids = [id_text(category.id) for category in file.categories]

    rows = file.annotations
    objects = np.zeros(len(rows), dtype=OBJECT)
    objects["image"] = _places(rows, "image_id", [image.id for image in images], path)
    objects["label"] = _places(rows, "category_id", category_ids, path)
    masks = MaskCollector()
    objects["mask"] = read_masks(map(attrgetter("segmentation"), rows), masks)
    stores = masks.stores()
    boxes = (
        row.bbox
        if row.bbox and len(row.bbox) == 4
        else _box_of_mask(at, row, objects, stores, path)
        for at, row in enumerate(rows)
    )
    objects["box"] = np.fromiter(chain.from_iterable(boxes), float).reshape(-1, 4)
    if len(rows) and objects["box"].max() <= 1 and (objects["box"] % 1).any():
        raise FrcnnError(
            f"{path}: its boxes are fractions of the image, and COCO's are [x, y, width, height] "
            "in pixels. Multiply them by each image's size."
        )
    objects["box"][:, 2:] += objects["box"][:, :2]
    objects["area"] = [row.area or 0 for row in rows]
    objects["crowd"] = [bool(row.iscrowd) for row in rows]
    names, above = (
        [str(each.name) for each in file.categories],
        {each.supercategory for each in file.categories},
    )
    uses = np.bincount(objects["label"], minlength=len(names))
    parents = [
        at
        for at, each in enumerate(file.categories)
        if not uses[at] and each.name in above and each.name != each.supercategory
    ]
    return RawLabels(images, names, objects, category_ids, parents=parents, mask_stores=stores)


def _box_of_mask(
    at: int, row: _Annotation, objects: NDArray[np.void], stores: Sequence[MaskStore], path: Path
) -> list[float]:
    if row.bbox or objects["mask"]["form"][at] not in (POLYGONS, RUNS):
        raise FrcnnError(
            f"{path}: not COCO labels: annotations[{at}] needs a bbox of [x, y, width, height]"
        )
    x1, y1, x2, y2 = bounds(stores[0], objects["mask"][at])
    return [x1, y1, x2 - x1, y2 - y1]


def _places(rows: list[_Annotation], field: str, declared: list[str], path: Path) -> list[int]:
    """Where each row's id stands among the `declared` ones."""
    places = {text: place for place, text in enumerate(declared)}
    if len(places) < len(declared):
        raise FrcnnError(f"{path}: two images or two categories share an id")
    values = list(map(attrgetter(field), rows))
    found = {value: places.get(id_text(value), -1) for value in set(values)}
    for value in (value for value, place in found.items() if place < 0):
        number = values.index(value)
        raise FrcnnError(f"{path}: annotations[{number}] has the undeclared {field} {value}")
    return [found[value] for value in values]
