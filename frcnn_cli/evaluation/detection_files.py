"""Saved detections: COCO results, VOC `comp4` files, or the JSON of `frcnn detect`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice
from frcnn_cli.data.class_names import VOC_CLASSES, match_classes
from frcnn_cli.data.coco import Id, id_text
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.text import parse_json, parse_number, read_lines, read_text
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.results import RESULT
from frcnn_cli.files import write_file
from frcnn_cli.geometry import to_xywh

T = TypeVar("T")
Box = tuple[float, float, float, float]

_COMP4_NAME = re.compile(r"comp\d.*?_det_[a-z]+_(.+)\.txt", re.IGNORECASE)
_HIGH_THRESHOLD = 0.25


class _Row(NamedTuple):
    image: str
    """An image's id, or its path."""
    name: str | None
    box: Box
    score: float


class _CocoResult(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: Box
    score: float


class _OurDetection(msgspec.Struct):
    label: str
    box: Box
    score: float


class _OurImage(msgspec.Struct):
    image: str
    detections: list[_OurDetection]


def read_detections(path: Path, dataset: Dataset) -> NDArray[np.void]:
    """Match images by id, path or file name, and classes by name or the label file's ids."""
    rows = list(_read_folder(path) if path.is_dir() else _read_file(path, dataset))
    images = _find_images({row.image for row in rows}, dataset)
    names = [name for name in {row.name for row in rows} if name is not None]
    labels = dict(zip(names, match_classes(names, dataset.classes), strict=True))
    if strangers := sorted(name for name, image in images.items() if image < 0):
        if len(strangers) == len(images):
            raise FrcnnError(
                f"{path}: none of its images, such as {strangers[0]}, is in the split."
            )
        notice(
            f"Left out {counted(len(strangers), 'image')} not in the split, such as {strangers[0]}"
        )
    if names and max(labels.values()) < 0:
        raise FrcnnError(f"{path}: none of its classes ({', '.join(names)}) is in the dataset.")
    table = np.array(
        [(images[row.image], labels.get(row.name or "", -1), row.box, row.score) for row in rows],
        dtype=RESULT,
    )
    if not (np.isfinite(table["box"]).all() and np.isfinite(table["score"]).all()):
        raise FrcnnError(f"{path}: a box or a score is not a finite number.")
    if _HIGH_THRESHOLD <= table["score"].min(initial=1) < 1:
        notice("No detection has a low score; AP is higher from a list cut at 0.01 (--score 0.01).")
    return table[(table["image"] >= 0) & (table["label"] >= 0)]


def _find_images(names: set[str], dataset: Dataset) -> dict[str, int]:
    """Each name's image, or -1. A key that several images share finds none of them."""

    def unique(keys: Iterable[str]) -> dict[str, int]:
        listed = list(keys)
        uses = Counter(listed)
        return {key: image for image, key in enumerate(listed) if uses[key] == 1}

    ids, paths = dataset.ids.tolist(), [Path(path) for path in dataset.paths.tolist()]
    by_id, by_number = unique(ids), unique(each.lstrip("0") for each in ids)
    by_stem = unique(path.stem for path in paths)
    by_path = cache(lambda: unique(str(path.resolve()) for path in paths))

    def find(name: str) -> int:
        if name in by_id:
            return by_id[name]
        if name.isdigit():
            return by_number.get(name.lstrip("0"), by_stem.get(name, -1))
        path = Path(name.replace("\\", "/"))
        return by_path().get(str(path.resolve()), by_stem.get(name, by_stem.get(path.stem, -1)))

    found = {name: find(name) for name in sorted(names)}
    files = Counter(image for name, image in found.items() if image >= 0 and Path(name).suffix)
    for image in (image for image, uses in files.items() if uses > 1):
        # Namesakes from other folders must not add their boxes to this image.
        namesakes = [name for name in found if found[name] == image]
        strangers = [name for name in namesakes if Path(name).resolve() != paths[image].resolve()]
        if strangers == namesakes:
            raise FrcnnError(f"Cannot tell which of {', '.join(namesakes)} is {paths[image]}.")
        found |= dict.fromkeys(strangers, -1)
    return found


def _read_folder(folder: Path) -> Iterator[_Row]:
    files = list(walk_files(folder))
    if comp4 := [path for path in files if _COMP4_NAME.fullmatch(path.name)]:
        return (row for path in comp4 for row in _read_comp4(path))
    if ours := [path for path in files if path.suffix.lower() == ".json"]:
        return (row for path in ours for row in _our_rows(parse_json(read_text(path), path), path))
    raise FrcnnError(f"{folder} holds neither comp4_det_*.txt files nor JSON from frcnn detect.")


def _read_file(path: Path, dataset: Dataset) -> Iterator[_Row]:
    if _COMP4_NAME.fullmatch(path.name):
        yield from _read_comp4(path)
        return
    text = read_text(path).strip()
    if text.startswith("["):
        yield from _coco_rows(parse_json(text, path), path, dataset)
    elif re.match(r"\{\s*\n", text):
        yield from _our_rows(parse_json(text, path), path)
    else:
        for number, line in read_lines(path):
            place = f"{path}, line {number}"
            yield from _our_rows(parse_json(line, place), place)


def _read_comp4(path: Path) -> Iterator[_Row]:
    name = _COMP4_NAME.sub(r"\1", path.name)
    for number, line in read_lines(path):
        place = f"{path}, line {number}"
        image, *fields = line.rsplit(maxsplit=5)
        if len(fields) != 5:
            raise FrcnnError(f"{place}: expected 'image score xmin ymin xmax ymax'")
        score, x1, y1, x2, y2 = (parse_number(field, place) for field in fields)
        yield _Row(image, name, (x1 - 1, y1 - 1, x2, y2), score)


def _checked(value: Any, kind: type[T], place: object) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise FrcnnError(f"{place}: not a list of detections: {error}") from None


def _our_rows(value: Any, place: object) -> Iterator[_Row]:
    record = _checked(value, _OurImage, place)
    yield _Row(record.image, None, (0, 0, 0, 0), 1)  # Names the image even if nothing was found.
    yield from (_Row(record.image, each.label, each.box, each.score) for each in record.detections)


def _category_names(dataset: Dataset) -> dict[str, str | None]:
    names = {
        key: dataset.classes[label] if label >= 0 else None
        for key, label in dataset.category_ids.items()
    }
    if not names:
        ordered = VOC_CLASSES if set(dataset.classes) <= set(VOC_CLASSES) else dataset.classes
        names = {str(number): name for number, name in enumerate(ordered, start=1)}
        notice(f"These labels have no category ids, so 1, 2, ... stand for {', '.join(ordered)}.")
    return names


def _coco_rows(value: Any, path: Path, dataset: Dataset) -> Iterator[_Row]:
    names = _category_names(dataset)
    for result in _checked(value, list[_CocoResult], path):
        if (category := id_text(result.category_id)) not in names:
            raise FrcnnError(f"{path}: the dataset has no category_id {category}.")
        x, y, width, height = result.bbox
        yield _Row(
            id_text(result.image_id), names[category], (x, y, x + width, y + height), result.score
        )


def write_coco_results(path: Path, dataset: Dataset, results: NDArray[np.void]) -> None:
    """With the label file's own ids, as pycocotools and COCO's server expect them."""

    def as_written(text: str) -> int | str:
        return int(text) if re.fullmatch(r"0|[1-9][0-9]*", text) else text

    names = _category_names(dataset)
    categories = {name: as_written(key) for key, name in reversed(names.items())}
    images = [as_written(text) for text in dataset.ids.tolist()]
    columns = (
        results["image"],
        results["label"],
        to_xywh(results["box"]).round(3),
        results["score"].round(6),
    )
    rows = [
        _CocoResult(images[image], categories[dataset.classes[label]], box, score)
        for image, label, box, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    write_file(path, msgspec.json.encode(rows))
