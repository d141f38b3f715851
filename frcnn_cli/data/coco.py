"""COCO JSON."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import msgspec

from frcnn_cli.data.labels import RawImage, RawLabels, RawObject
from frcnn_cli.data.text import parse_json, read_text
from frcnn_cli.data.tree import WHOLE, Splits, Tree
from frcnn_cli.errors import FrcnnError

Id = int | float | str
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


# Declaring only these fields lets the parser skip the outlines, which are most of a file.
class _Image(msgspec.Struct):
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
    name: str | int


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
        groups[tree.split_in(path.stem) or tree.split_of(path) or WHOLE].append(path)
    return {split: partial(_read_only, tree, paths, split) for split, paths in groups.items()}


def _read_only(tree: Tree, paths: list[Path], split: str) -> RawLabels:
    if len(paths) > 1:
        names = ", ".join(map(str, paths))
        raise FrcnnError(f"Several COCO files could be meant ({names}); name one of them.")
    return read_file(paths[0], tree, split)


def read_file(path: Path, tree: Tree, split: str | None) -> RawLabels:
    text = read_text(path)
    try:
        file = msgspec.json.decode(text, type=_File, strict=False)
    except msgspec.DecodeError as error:
        parse_json(text, path)  # Names the line, if the JSON itself is broken.
        raise FrcnnError(f"{path}: not COCO labels: {error}") from None

    raw = RawLabels(categories={id_text(each.id): str(each.name) for each in file.categories})
    # pycocotools goes through images by id, which decides the order of tied scores.
    file.images.sort(key=lambda image: (len(id_text(image.id)), id_text(image.id)))
    index_of = {id_text(image.id): index for index, image in enumerate(file.images)}
    if len(index_of) < len(file.images) or len(raw.categories) < len(file.categories):
        raise FrcnnError(f"{path}: two images or two categories share an id")
    for image in file.images:
        name = Path(image.file_name.replace("\\", "/"))
        found = tree.find_image(name, path, split) or path.parent / name
        size = (round(image.width), round(image.height)) if image.width and image.height else None
        raw.images.append(RawImage(id_text(image.id), found, size, f"{path} ({name})"))
    for number, each in enumerate(file.annotations):
        index, label = index_of.get(id_text(each.image_id)), id_text(each.category_id)
        if index is None or label not in raw.categories:
            unknown = f"image_id {each.image_id}" if index is None else f"category_id {label}"
            raise FrcnnError(f"{path}: annotations[{number}] has the undeclared {unknown}")
        x, y, width, height = each.bbox
        box = (x, y, x + width, y + height)
        raw.objects.append(
            RawObject(index, raw.categories[label], box, each.area or 0, crowd=bool(each.iscrowd))
        )
    return raw
