"""Saved proposals: the JSON of `frcnn selective-search`, or COCO results of any category."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from frcnn_cli.console import counted, notice
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.formats.coco import Id, id_text
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.image_index import ImageIndex, digest_if_present
from frcnn_cli.evaluation.image_matching import NOWHERE, SavedImage, match_images
from frcnn_cli.evaluation.out_folder import MARK
from frcnn_cli.evaluation.saved_records import Box, checked, json_records, starts_with
from frcnn_cli.files import replacing
from frcnn_cli.geometry import Array


class _Ranked(msgspec.Struct):
    image: Id
    proposals: list[Box]
    digest: str | None = None
    width: int | None = None
    height: int | None = None


class _CocoProposal(msgspec.Struct):
    image_id: Id
    bbox: Box
    score: float = 0


def read_proposals(path: Path, *datasets: Dataset, roots: Sequence[Path] = ()) -> dict[Path, Array]:
    """The ranked boxes of each of the datasets' images, by its path. None may be missing."""
    passed_over: list[str] = []
    listed = _read_records(path, passed_over)
    index = ImageIndex(*datasets, roots=roots)
    images, notes = match_images(
        path,
        [saved for saved, _ in listed],
        index,
        lambda first, second: np.array_equal(listed[first][1], listed[second][1]),
    )
    for note in (*passed_over, *notes):
        notice(f"Proposals: {note}")
    found = {}
    for (saved, boxes), image in zip(listed, images, strict=True):
        if image == NOWHERE:
            continue
        if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()):
            raise FrcnnError(
                f"{path}: a box of {saved.name} is not [x1, y1, x2, y2] in finite numbers."
            )
        found[Path(index.paths[image])] = boxes
    if missing := [each for each in map(Path, index.paths) if each not in found]:
        raise FrcnnError(
            f"{path} has no proposals for {counted(len(missing), 'image')}, such as {missing[0]}."
        )
    return found


def _read_records(path: Path, notes: list[str]) -> list[tuple[SavedImage, Array]]:
    listed = []
    results: list[_CocoProposal] = []
    for records, place in json_records(path, notes, "proposals", "bbox"):
        if starts_with(records, "bbox"):
            results += checked(records, list[_CocoProposal], place, "proposals")
            continue
        for each in checked(records, list[_Ranked], place, "proposals"):
            saved = SavedImage(id_text(each.image), each.digest, each.width, each.height)
            listed.append((saved, _as_boxes(each.proposals)))
    if not all(math.isfinite(result.score) for result in results):
        raise FrcnnError(f"{path}: a score is not a finite number.")
    by_id = defaultdict(list)
    for result in sorted(results, key=lambda result: -result.score):
        x, y, width, height = result.bbox
        by_id[id_text(result.image_id)].append((x, y, x + width, y + height))
    return listed + [(SavedImage(id, is_id=True), _as_boxes(rows)) for id, rows in by_id.items()]


def _as_boxes(rows: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.array(rows, dtype=np.float32).reshape(-1, 4)


def write_proposals(path: Path, dataset: Dataset, proposals: Iterable[Array]) -> None:
    images = zip(dataset.paths.tolist(), dataset.sizes.tolist(), proposals, strict=True)
    with replacing(path) as scratch, scratch.open("w") as file:
        for name, size, boxes in images:
            rows = boxes.astype(float).round(2).tolist()
            record = msgspec.structs.asdict(_Ranked(name, rows, digest_if_present(name), *size))
            print(json.dumps({"generator": MARK, **record}, separators=(",", ":")), file=file)
