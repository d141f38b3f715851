"""COCO's twelve statistics, computed by hotcoco, which the tests hold equal to pycocotools."""

import hotcoco
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import MASK_AP, Score, has_masks
from frcnn_cli.evaluation.segmentations import as_rles, true_rles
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


def ignored_objects(dataset: Dataset, masks: bool = False) -> NDArray[np.bool_]:
    """Those that need not be found. A detection on one counts neither for nor against."""
    ignored = dataset.objects["crowd"] | dataset.objects["difficult"]
    return ignored | ~dataset.masked if masks else ignored


def evaluator(dataset: Dataset, results: NDArray[np.void], masks: bool) -> hotcoco.COCOeval:
    """The ids of its objects and detections are their rows, counted from 1."""
    objects = dataset.objects
    sizes = enumerate(dataset.sizes.tolist())
    truth = hotcoco.COCO.from_arrays(
        [{"id": image, "width": width, "height": height} for image, (width, height) in sizes],
        [{"id": label, "name": str(label)} for label in range(len(dataset.classes))],
        objects["image"],
        objects["label"],
        to_xywh(objects["box"]),
        area=objects["area"],
        iscrowd=ignored_objects(dataset, masks),  # COCO's one way to ignore an object.
        segmentation=[*true_rles(dataset)] if masks else None,
    )
    rows = [results["image"], to_xywh(results["box"]), results["score"], results["label"]]
    rles = as_rles(dataset, results["image"], results["mask"]) if masks and len(results) else None
    found = truth.load_res(np.column_stack(rows), segmentation=[*rles] if rles else None)
    if has_masks(results) and len(results):
        found.update_anns(ids=np.arange(len(results)) + 1, area=results["area"])
    return hotcoco.COCOeval(truth, found, "segm" if masks else "bbox")


def coco_score(dataset: Dataset, results: NDArray[np.void], masks: bool = False) -> Score:
    metric = MASK_AP if masks else "coco-ap"
    if not len(dataset.objects):
        return Score(metric, None, {})
    limit, evaluation = detection_limit(dataset), evaluator(dataset, results, masks)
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
    return Score(metric, stats["AP"], measured, stats)


def _mean(values: NDArray[np.float64]) -> float | None:
    measured = values[values > -1]
    return float(measured.mean()) if measured.size else None
