"""COCO JSON."""

import codecs
import re
from collections import defaultdict
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from frcnn_cli.data.dataset import OBJECT
from frcnn_cli.data.labels import RawImage, RawLabels
from frcnn_cli.data.text import parse_json, read_text
from frcnn_cli.data.tree import WHOLE, Splits, Tree, split_in
from frcnn_cli.errors import FrcnnError

Id = int | float | str
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


# Declaring only these fields lets the parser skip the outlines, which are most of a file.
class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | None = None


class _Category(msgspec.Struct):
    id: Id
    name: Annotated[str, msgspec.Meta(pattern=r"\S")] | int


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def id_text(value: object) -> str:
    """The same text for an id written as `7`, `7.0` or `"7"`."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _is_coco(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 16).replace(b"\0", b"")
    keys = rb'"(images|annotations|categories)"\s*:\s*\['
    return not path.name.startswith(_OTHER_TASKS) and bool(re.search(keys, start))


def find_splits(tree: Tree) -> Splits:
    groups = defaultdict(list)
    for path in filter(_is_coco, tree.files(".json")):
        groups[split_in(path.stem) or tree.split_of(path) or WHOLE].append(path)
    return {split: partial(_read_only, tree, paths, split) for split, paths in groups.items()}


def _read_only(tree: Tree, paths: list[Path], split: str) -> RawLabels:
    if len(paths) > 1:
        names = ", ".join(map(str, paths))
        raise FrcnnError(f"Several COCO files could be meant ({names}); name one of them.")
    return read_file(paths[0], tree, split)


def read_file(path: Path, tree: Tree, split: str | None) -> RawLabels:
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)  # As text it would take twice as long.
    try:
        file = msgspec.json.decode(text, type=_File, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        parse_json(read_text(path), path)  # Names the line, if the JSON itself is broken.
        raise FrcnnError(f"{path}: not COCO labels: {error}") from None

    del text
    # pycocotools goes through images by id, which decides the order of tied scores.
    ids = [id_text(image.id) for image in file.images]
    order = sorted(range(len(ids)), key=lambda at: (len(ids[at]), ids[at]))
    images, label_file = [], str(path)
    for at in order:
        image = file.images[at]
        size = (round(image.width), round(image.height)) if image.width and image.height else None
        found = tree.find_image(image.file_name, path, split)
        images.append(RawImage(ids[at], found, size, f"{label_file} ({image.file_name})"))
    category_ids = [id_text(category.id) for category in file.categories]

    rows = file.annotations
    objects = np.zeros(len(rows), dtype=OBJECT)
    objects["image"] = _places(rows, "image_id", [image.id for image in images], path)
    objects["label"] = _places(rows, "category_id", category_ids, path)
    objects["box"] = np.fromiter(chain.from_iterable(row.bbox for row in rows), float).reshape(
        -1, 4
    )
    objects["box"][:, 2:] += objects["box"][:, :2]
    objects["area"] = [row.area or 0 for row in rows]
    objects["crowd"] = [bool(row.iscrowd) for row in rows]
    return RawLabels(images, [str(each.name) for each in file.categories], objects, category_ids)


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
