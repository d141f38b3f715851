"""COCO's twelve statistics, computed by hotcoco, which the tests hold equal to pycocotools."""

from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import Score
from frcnn_cli.geometry import to_xywh

STANDARD_LIMIT = 100
"""Detections counted for each image and class."""

_AREAS = {"small": 1, "medium": 2, "large": 3}
_IOU_50, _IOU_75 = 0, 5


def detection_limit(dataset: Dataset) -> int:
    """The standard limit, doubled until perfect detections of a dense set can score 1."""
    objects = dataset.objects
    _, counts = np.unique(
        objects["image"] * len(dataset.classes) + objects["label"], return_counts=True
    )
    limit = STANDARD_LIMIT
    while limit < counts.max(initial=0):
        limit *= 2
    return limit


def coco_score(dataset: Dataset, results: NDArray[np.void]) -> Score:
    if not len(dataset.objects):
        return Score("coco-ap", None, {})
    limit = detection_limit(dataset)
    truth = hotcoco.COCO(as_coco(dataset))
    rows = [results["image"], to_xywh(results["box"]), results["score"], results["label"]]
    evaluation = hotcoco.COCOeval(truth, truth.load_res(np.column_stack(rows)), "bbox")
    evaluation.params.max_dets = [1, 10, limit]
    evaluation.evaluate()
    evaluation.accumulate()
    curves = evaluation.eval
    assert curves
    precision = np.asarray(curves["precision"])[..., -1]  # [IoU, recall, class, area]
    recall = np.asarray(curves["recall"])  # [IoU, class, area, limit]
    stats = {
        "AP": _mean(precision[..., 0]),
        "AP50": _mean(precision[_IOU_50, ..., 0]),
        "AP75": _mean(precision[_IOU_75, ..., 0]),
        **{f"AP_{name}": _mean(precision[..., area]) for name, area in _AREAS.items()},
        **{f"AR{most}": _mean(recall[..., 0, at]) for at, most in enumerate((1, 10, limit))},
        **{f"AR_{name}": _mean(recall[..., area, -1]) for name, area in _AREAS.items()},
    }
    per_class = {name: _mean(precision[..., at, 0]) for at, name in enumerate(dataset.classes)}
    measured = {name: value for name, value in per_class.items() if value is not None}
    return Score("coco-ap", stats["AP"], measured, stats)


def _mean(values: NDArray[np.float64]) -> float | None:
    measured = values[values > -1]
    return float(measured.mean()) if measured.size else None


def as_coco(dataset: Dataset) -> dict[str, Any]:
    objects = dataset.objects
    # Marking as a crowd is COCO's one way to ignore an object.
    ignored = (objects["crowd"] | objects["difficult"]).astype(int)
    columns = (
        objects["image"],
        objects["label"],
        to_xywh(objects["box"]),
        objects["area"],
        ignored,
    )
    keys = ("id", "image_id", "category_id", "bbox", "area", "iscrowd")
    rows = zip(range(1, len(objects) + 1), *(column.tolist() for column in columns), strict=True)
    return {
        "images": [
            {"id": image, "width": width, "height": height}
            for image, (width, height) in enumerate(dataset.sizes.tolist())
        ],
        "categories": [{"id": label, "name": str(label)} for label in range(len(dataset.classes))],
        "annotations": [dict(zip(keys, row, strict=True)) for row in rows],
    }
