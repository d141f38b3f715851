"""The rows of YOLO's label files: boxes, outlines, poses and tracked detections."""

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import OBJECT
from frcnn_cli.data.labels import LARGEST_FRACTION
from frcnn_cli.data.mask_store import MaskCollector
from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array

MOST_CLASSES = 10_000
_KEYPOINT_SLACK = 0.02
_OUTLINED = ("segment", "obb")


def looks_like_rows(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(512).replace(b"\0", b"")
    return bool(
        re.search(rb"(?m)(^|\r|\xef\xbb\xbf)\s*\d{1,4}(\.0*)?([ \t,;]+[-+\d.,eE]+){4}", start)
    )


def read_rows(
    files: Sequence[str | None], class_count: int, task: str, masks: MaskCollector
) -> NDArray[np.void]:
    """`OBJECT` records in fractions. `task` is `pose` or `segment` where the dataset says so.

    What a row's numbers mean is judged from all the rows of its length.
    """
    by_length: dict[int, array[float]] = defaultdict(lambda: array("d"))
    for image, file in enumerate(files):
        for number, line in read_lines(Path(file)) if file else ():
            if not line.startswith("#"):
                try:
                    row = [image, number, *map(float, _fields(line))]
                except ValueError:
                    row = [parse_number(field, f"{file}, line {number}") for field in _fields(line)]
                by_length[len(row)].fromlist(row)
    parts = [np.zeros(0, OBJECT)]
    lines = [np.zeros(0)]
    all_alike = len(by_length) == 1
    for length in list(by_length):
        table = np.frombuffer(by_length.pop(length)).reshape(-1, length)
        objects, outlines = _objects(table, files, class_count, task, all_alike)
        if outlines is not None:
            objects["mask"] = masks.add_table(outlines)
        parts.append(objects)
        lines.append(table[:, 1].copy())
    objects = np.concatenate(parts)
    return objects.take(np.lexsort((np.concatenate(lines), objects["image"])))


def _fields(line: str) -> list[str]:
    if "," not in line and ";" not in line:
        return line.split()
    fields = re.split(r"[,;]?\s+|;", line.rstrip(",;"))
    return line.split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]


def _objects(
    table: Array, files: Sequence[str | None], class_count: int, task: str, all_alike: bool
) -> tuple[NDArray[np.void], Array | None]:
    """The objects, and any outlines. `table` has a row's image, line, class and values."""
    labels, values = table[:, 2], table[:, 3:]

    def refuse(rows: Array | np.bool_, cause: str) -> None:
        for image, line, label, *numbers in table[rows][:1].tolist():
            details = {"label": label, "most": max(numbers, default=0), "count": class_count}
            raise FrcnnError(f"{files[int(image)]}, line {int(line)}: {cause.format(**details)}")

    every, count = np.ones(len(table), bool), values.shape[1]
    refuse(~np.isfinite(table).all(axis=1), "expected a number such as 0.457")
    refuse(
        (labels % 1 != 0) | (labels < 0) | (labels >= (class_count or MOST_CLASSES)),
        "there is no class {label:g} among the {count} names",
    )
    if count >= 4 and (
        count < 6 or task == "pose" or (task not in _OUTLINED and _has_extras(values))
    ):
        values, boxes = values[:, :4], _corners(values)
    elif count >= 6 and count % 2 == 0:
        if all_alike and task not in _OUTLINED and _may_be_poses(values):
            refuse(
                every,
                "the rows may be poses or outlines. Say which in a data.yaml, by "
                "`kpt_shape: [K, 2]` or `task: segment`",
            )
        points = values.reshape(len(values), -1, 2)
        boxes = np.hstack([points.min(axis=1), points.max(axis=1)])
    else:
        refuse(every, "expected 'class x y width height', or a class and a polygon")
    refuse(
        values.max(axis=1) > LARGEST_FRACTION,
        "YOLO coordinates are fractions of the image, not {most:g}",
    )
    objects = np.zeros(len(table), OBJECT)
    objects["image"], objects["label"], objects["box"] = table[:, 0], labels, boxes
    return objects, values if values.shape[1] > 4 else None


def _corners(values: Array) -> Array:
    centres, sides = values[:, :2], values[:, 2:4]
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _fits_the_image(boxes: Array) -> bool:
    return bool(
        ((boxes > -_KEYPOINT_SLACK) & (boxes < 1 + _KEYPOINT_SLACK)).all(axis=1).mean() > 0.9
    )


def _has_extras(values: Array) -> bool:
    """Whether a box is followed by a score and a track id, or by keypoints with visibilities."""
    extras = values[:, 4:]
    if extras.shape[1] == 2:
        whole = extras % 1 == 0
        is_id = whole.all(axis=0)
        return bool(
            (extras[:, is_id] > 1).any() or (is_id[1] and _fits_the_image(_corners(values)))
        )
    if extras.shape[1] % 3:
        return False
    flags = extras[:, 2::3]
    if np.isin(flags, (0, 1, 2)).all():
        return bool((flags == 2).any()) or _fits_the_image(_corners(values))
    return extras.shape[1] % 2 == 1 and _fits_the_image(_corners(values))  # No outline is odd.


def _may_be_poses(values: Array) -> bool:
    """Keypoints lie within the row's box. An outline's second point lies among its others."""
    boxes, points = _corners(values), values[:, 4:].reshape(len(values), -1, 2)
    inside = (points >= boxes[:, None, :2] - _KEYPOINT_SLACK) & (
        points <= boxes[:, None, 2:] + _KEYPOINT_SLACK
    )
    plausible = (inside.all(axis=2) | ~points.any(axis=2)).mean() > 0.9 and _fits_the_image(boxes)
    others = np.concatenate([values[:, None, :2], points], axis=1)
    low, high = others.min(axis=1), others.max(axis=1)
    reach = (high - low).max(axis=1, keepdims=True) / 2
    among = ((values[:, 2:4] >= low - reach) & (values[:, 2:4] <= high + reach)).all(axis=1)
    return bool(plausible and not among.all())
