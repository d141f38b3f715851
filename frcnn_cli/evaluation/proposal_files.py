"""Saved proposals: the JSON of `frcnn selective-search`, or COCO results of any category."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from frcnn_cli.console import counted
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.formats.coco import Id, id_text
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.saved_records import Box, checked, find_images, json_records
from frcnn_cli.files import replacing
from frcnn_cli.geometry import Array

_Size = tuple[int | None, int | None]


class _Ranked(msgspec.Struct):
    image: Id
    proposals: list[Box]
    width: int | None = None
    height: int | None = None


class _CocoProposal(msgspec.Struct):
    image_id: Id
    bbox: Box
    score: float = 0


def read_proposals(path: Path, *datasets: Dataset) -> dict[Path, Array]:
    """The ranked boxes of each of the datasets' images, by its path. None may be missing."""
    listed: dict[str, Array] = {}
    sizes: dict[str, _Size] = {}
    results: list[_CocoProposal] = []
    for value, place in json_records(path):
        items = value if isinstance(value, list) else [value]
        if items and isinstance(items[0], dict) and "bbox" in items[0]:
            results += checked(items, list[_CocoProposal], place, "proposals")
            continue
        for record in checked(items, list[_Ranked], place, "proposals"):
            if (name := id_text(record.image)) in listed:
                raise FrcnnError(f"{place}: {name} is listed twice.")
            listed[name], sizes[name] = _as_boxes(record.proposals), (record.width, record.height)
    listed |= _by_image(results)
    return dict(ChainMap(*(_of_images(path, each, listed, sizes) for each in datasets)))


def _of_images(
    path: Path, dataset: Dataset, listed: dict[str, Array], sizes: dict[str, _Size]
) -> dict[Path, Array]:
    found = {}
    for name, image in find_images(set(listed), dataset).items():
        if image < 0:
            continue
        boxes, size = listed[name], tuple(dataset.sizes[image].tolist())
        if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()):
            raise FrcnnError(f"{path}: a box of {name} is not [x1, y1, x2, y2] in finite numbers.")
        if all(stated := sizes.get(name, size)) and stated != size:
            raise FrcnnError(f"{path}: {name} is {stated} pixels there, and {size} in the dataset.")
        found[dataset.path(image)] = boxes
    if missing := [each for each in map(Path, dataset.paths.tolist()) if each not in found]:
        raise FrcnnError(
            f"{path} has no proposals for {counted(len(missing), 'image')}, such as {missing[0]}."
        )
    return found


def _as_boxes(rows: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.array(rows, dtype=np.float32).reshape(-1, 4)


def _by_image(results: list[_CocoProposal]) -> dict[str, Array]:
    boxes = defaultdict(list)
    for result in sorted(results, key=lambda result: -result.score):
        x, y, width, height = result.bbox
        boxes[id_text(result.image_id)].append((x, y, x + width, y + height))
    return {name: _as_boxes(rows) for name, rows in boxes.items()}


def write_proposals(path: Path, dataset: Dataset, proposals: Iterable[Array]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        for name, size, boxes in zip(dataset.paths.tolist(), dataset.sizes, proposals, strict=True):
            record = _Ranked(name, boxes.astype(float).round(2).tolist(), *size.tolist())
            file.write(msgspec.json.encode(record) + b"\n")
