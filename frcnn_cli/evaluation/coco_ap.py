"""COCO's twelve statistics, computed by hotcoco, which the tests hold equal to pycocotools."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import hotcoco
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.sources import no_collection
from frcnn_cli.evaluation.matches import NOTHING, Matches, ignored_objects
from frcnn_cli.evaluation.results import MASK_AP, Score, has_masks
from frcnn_cli.evaluation.segmentations import as_rles, true_rles
from frcnn_cli.geometry import Array, to_xywh

STANDARD_LIMIT = 100
"""Detections counted for each image and class."""
IOUS = tuple(np.linspace(0.5, 0.95, 10).tolist())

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


class CocoEvaluation:
    """Of boxes, or with `masks` of masks."""

    def __init__(self, dataset: Dataset, results: NDArray[np.void], masks: bool = False) -> None:
        self.dataset, self.results, self.masks = dataset, results, masks
        self.limit, self._ignored = detection_limit(dataset), ignored_objects(dataset, masks)

    @cached_property
    def score(self) -> Score:
        metric = MASK_AP if self.masks else "coco-ap"
        if not len(self.dataset.objects):
            return Score(metric, None, {})
        precision, recall = self._curves
        limits = enumerate((1, 10, self.limit))
        stats = {
            "AP": _mean(precision[..., 0]),
            "AP50": _mean(precision[_IOU_50, ..., 0]),
            "AP75": _mean(precision[_IOU_75, ..., 0]),
            **{f"AP_{name}": _mean(precision[..., area]) for name, area in _AREAS.items()},
            **{f"AR{most}": _mean(recall[..., 0, at]) for at, most in limits},
            **{f"AR_{name}": _mean(recall[..., area, -1]) for name, area in _AREAS.items()},
        }
        return Score(metric, stats["AP"], self._by_class(precision[..., 0]), stats)

    @property
    def ap50_by_class(self) -> dict[str, float]:
        return self._by_class(self._curves[0][_IOU_50, ..., 0])

    @no_collection()
    def matches(self, ious: Sequence[float], limit: int | None = None) -> list[Matches]:
        """One for each IoU, of the best `limit` detections of each image and class."""
        evaluator = self._evaluator()
        params = evaluator.params
        params.iou_thrs, params.max_dets = list(ious), [limit or len(self.results) or 1]
        params.area_rng, params.area_rng_lbl = params.area_rng[:1], params.area_rng_lbl[:1]
        evaluator.evaluate()
        groups = [each for each in evaluator.eval_imgs if each]
        rows = np.fromiter(chain.from_iterable(each["dtIds"] for each in groups), np.int64) - 1
        results = self.results[rows]

        def objects(at: int) -> NDArray[np.int64]:
            ids = chain.from_iterable(each["dtMatches"][at] for each in groups)
            return np.fromiter(ids, np.int64) + NOTHING  # Ids count from 1, and 0 is no match.

        return [
            Matches(self.dataset, results, objects(at), self._ignored) for at in range(len(ious))
        ]

    def _by_class(self, precision: Array) -> dict[str, float]:
        means = {name: _mean(precision[..., at]) for at, name in enumerate(self.dataset.classes)}
        return {name: value for name, value in means.items() if value is not None}

    @cached_property
    def _curves(self) -> tuple[Array, Array]:
        """Precision `[IoU, recall, class, area]` and recall `[IoU, class, area, limit]`."""
        evaluator = self._evaluator()
        evaluator.params.max_dets = [1, 10, self.limit]
        evaluator.evaluate()
        evaluator.accumulate()
        curves = evaluator.eval
        assert curves
        return np.asarray(curves["precision"])[..., -1], np.asarray(curves["recall"])

    def _evaluator(self) -> hotcoco.COCOeval:
        return hotcoco.COCOeval(*self._sides, "segm" if self.masks else "bbox")

    @cached_property
    def _sides(self) -> tuple[hotcoco.COCO, hotcoco.COCO]:
        """The objects and the detections, whose ids are their rows counted from 1."""
        dataset, objects, results = self.dataset, self.dataset.objects, self.results
        sizes = enumerate(dataset.sizes.tolist())
        truth = hotcoco.COCO.from_arrays(
            [{"id": image, "width": width, "height": height} for image, (width, height) in sizes],
            [{"id": label, "name": str(label)} for label in range(len(dataset.classes))],
            objects["image"],
            objects["label"],
            to_xywh(objects["box"]),
            area=objects["area"],
            iscrowd=self._ignored,  # COCO's one way to ignore an object.
            segmentation=[*true_rles(dataset)] if self.masks else None,
        )
        rows = [results["image"], to_xywh(results["box"]), results["score"], results["label"]]
        is_masked = has_masks(results) and len(results)
        rles = (
            as_rles(dataset, results["image"], results["mask"])
            if self.masks and len(results)
            else []
        )
        found = truth.load_res(np.column_stack(rows), segmentation=[*rles] or None)
        if is_masked:
            found.update_anns(ids=np.arange(len(results)) + 1, area=results["area"])
        return truth, found


def _mean(values: NDArray[np.float64]) -> float | None:
    measured = values[values > -1]
    return float(measured.mean()) if measured.size else None
