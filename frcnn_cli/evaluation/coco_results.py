"""COCO results lists. The first row of ours names the scored images and the classes."""

import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from frcnn_cli.console import notice
from frcnn_cli.data.class_names import VOC_CLASSES, match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.formats.coco import Id
from frcnn_cli.evaluation.image_index import digest_if_present, is_number
from frcnn_cli.evaluation.out_folder import MARK
from frcnn_cli.evaluation.results import Predictions, has_masks
from frcnn_cli.evaluation.segmentations import as_rles
from frcnn_cli.files import write_file
from frcnn_cli.geometry import to_xywh

HEADER_KEY = "frcnn"


class CocoResult(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    score: float
    bbox: list[float] = []
    segmentation: Any = None


class Header(msgspec.Struct):
    """An extra key of the first row, which other readers pass over."""

    generator: str
    split: str
    seen_in_training: int | None
    categories: dict[str, str]
    """Each category id's class."""
    images: dict[str, str | None]
    """Each scored image's id and, if its file was there, its digest."""
    empty: bool
    """There was no detection, so the one row is there only to carry this."""
    exclusive_classes: bool = False
    """As in `Predictions`."""


def category_names(dataset: Dataset) -> dict[str, str]:
    """The class that each category id stands for."""
    if dataset.category_ids:
        return {
            id: dataset.classes[label] if label >= 0 else f"category {id}"
            for id, label in dataset.category_ids.items()
        }
    ordered = VOC_CLASSES if set(dataset.classes) <= set(VOC_CLASSES) else dataset.classes
    notice(f"These labels have no category ids, so 1, 2, ... stand for {', '.join(ordered)}.")
    return {str(number): name for number, name in enumerate(ordered, start=1)}


def write_coco_results(
    path: Path, dataset: Dataset, found: Predictions, split: str, seen_in_training: int | None
) -> None:
    """With the label file's own ids, as pycocotools and COCO's server expect them."""
    categories = category_names(dataset)
    category_ids = [_as_written(id) for id in _assign_ids(found, categories)]
    image_ids = [_as_written(id) for id in dataset.ids.tolist()]
    table = found.table
    columns = (table["image"], table["label"], to_xywh(table["box"]), table["score"])
    # Unrounded, since rounding could tie two scores or move an IoU across its threshold.
    rows: list[dict[str, Any]] = [
        {"image_id": image_ids[image], "category_id": category_ids[label], "bbox": box, "score": p}
        for image, label, box, p in zip(*(column.tolist() for column in columns), strict=True)
    ]
    if has_masks(table):
        rles = as_rles(dataset, table["image"], table["mask"])
        # Results that came without boxes go without, or they would be sorted into other sizes.
        had_boxes = np.array_equal(table["area"], columns[2][:, 2:].prod(axis=1))
        for row, rle in zip(rows, rles, strict=True):
            row["segmentation"] = rle
            if not had_boxes:
                del row["bbox"]
    digests = map(digest_if_present, dataset.paths.tolist())
    images = dict(zip(dataset.ids.tolist(), digests, strict=True))
    header = Header(
        MARK, split, seen_in_training, categories, images, not rows, found.exclusive_classes
    )
    any_category = _as_written(next(iter(categories)))
    nothing: dict[str, Any] = {
        "image_id": image_ids[0],
        "category_id": any_category,
        "bbox": [0] * 4,
        "score": 0,
    }
    if has_masks(table):
        nothing["segmentation"] = [[0] * 6]
    rows[:1] = [{HEADER_KEY: msgspec.structs.asdict(header), **(rows[0] if rows else nothing)}]
    write_file(path, json.dumps(rows, separators=(",", ":")).encode())


def _assign_ids(found: Predictions, categories: dict[str, str]) -> list[str]:
    """Each class's category id. A class that has none is added to `categories` under a new one."""
    first_ids = {name: id for id, name in reversed(categories.items())}
    names = list(first_ids)
    unused = max((int(id) for id in categories if is_number(id)), default=0) + 1
    ids = []
    for name, known in zip(found.classes, match_classes(found.classes, names), strict=True):
        ids.append(first_ids[names[known]] if known >= 0 else str(unused))
        if known < 0:
            categories[str(unused)] = name
            unused += 1
    return ids


def _as_written(id: str) -> int | str:
    return int(id) if is_number(id) else id
