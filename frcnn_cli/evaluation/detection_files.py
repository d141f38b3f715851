"""Saved detections: COCO results, VOC `comp4` files, or the JSON of `frcnn detect`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice
from frcnn_cli.data.class_names import VOC_CLASSES, match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.formats.coco import Id, id_text
from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.results import RESULT
from frcnn_cli.evaluation.saved_records import Box, checked, find_images, json_records
from frcnn_cli.files import write_file
from frcnn_cli.geometry import to_xywh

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
    rows = list(_read_rows(path, dataset))
    images = find_images({row.image for row in rows}, dataset)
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


def _read_rows(path: Path, dataset: Dataset) -> Iterator[_Row]:
    files = walk_files(path) if path.is_dir() else [path]
    if comp4 := [each for each in files if _COMP4_NAME.fullmatch(each.name)]:
        yield from (row for each in comp4 for row in _read_comp4(each))
        return
    for value, place in json_records(path):
        is_coco = isinstance(value, list) and path.is_file()
        yield from _coco_rows(value, path, dataset) if is_coco else _our_rows(value, place)


def _read_comp4(path: Path) -> Iterator[_Row]:
    name = _COMP4_NAME.sub(r"\1", path.name)
    for number, line in read_lines(path):
        place = f"{path}, line {number}"
        image, *fields = line.rsplit(maxsplit=5)
        if len(fields) != 5:
            raise FrcnnError(f"{place}: expected 'image score xmin ymin xmax ymax'")
        score, x1, y1, x2, y2 = (parse_number(field, place) for field in fields)
        yield _Row(image, name, (x1 - 1, y1 - 1, x2, y2), score)


def _our_rows(value: Any, place: object) -> Iterator[_Row]:
    record = checked(value, _OurImage, place)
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
    for result in checked(value, list[_CocoResult], path):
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
