"""Fitting a model's input size, anchors and counts to a dataset."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import box_sides
from frcnn_cli.models.config import (
    AnchorConfig,
    AnchoredYoloConfig,
    DenseConfig,
    ModelConfig,
    RCNNConfig,
    RpnDetectorConfig,
    Shapes,
    SsdConfig,
)

LEAST_OBJECT_SIDE = 16
"""The input grows until nine objects in ten are this many pixels across."""
MOST_CPU_SIDE, MOST_CUDA_SIDE = 640, 1024
MOST_BOXES_SAMPLED = 20_000
MOST_RATIO, LEAST_RATIO_STEP = 20, 1.4
CLUSTERING_ROUNDS = 30
CANDIDATES_PER_OBJECT, MOST_CANDIDATES = 20, 3000
WORTHWHILE_ANCHOR_GAIN = 0.05
"""In mean IoU. For less, anchors that a trained RPN already knows are kept."""


def input_sides(model: ModelConfig, dataset: Dataset) -> NDArray[np.float64]:
    """The width and height of the objects, or of a sample of them, at the model's input."""
    objects = dataset.objects[:: math.ceil(len(dataset.objects) / MOST_BOXES_SAMPLED) or 1]
    scales = [model.input.axis_scales(size) for size in dataset.sizes[objects["image"]].tolist()]
    return box_sides(objects["box"]) * np.array(scales).reshape(-1, 2)


def best_anchor_iou(anchors: AnchorConfig, sides: NDArray[np.float64]) -> NDArray[np.float64]:
    """How well each box's shape fits its best anchor's, centre on centre."""
    stretches = np.sqrt(anchors.ratios)
    shapes = np.array([(s / r, s * r) for level in anchors.sizes for s in level for r in stretches])
    return _shape_ious(shapes, sides).max(axis=1)


def _shape_ious(shapes: NDArray[np.float64], sides: NDArray[np.float64]) -> NDArray[np.float64]:
    shared = np.minimum(sides[:, None], shapes).prod(axis=2)
    return shared / (sides.prod(axis=1)[:, None] + shapes.prod(axis=1) - shared)


def fit_input(model: ModelConfig, dataset: Dataset, cuda: bool) -> ModelConfig:
    """Enlarge the input for small objects, but not beyond what the images themselves hold."""
    if model.input.stretch_to:
        return model
    small = np.percentile(np.sqrt(input_sides(model, dataset).prod(axis=1)), 10)
    side, native = model.input.short_side, np.median(dataset.sizes.min(axis=1))
    wanted = min(
        side * LEAST_OBJECT_SIDE / small, native, MOST_CUDA_SIDE if cuda else MOST_CPU_SIDE
    )
    return model.with_sides(max(side, 32 * round(wanted / 32)))


def _spread(ratios: NDArray[np.float64]) -> tuple[float, ...]:
    """Ascending `ratios`, moved away from the middle one until neighbours are clearly apart."""
    logs = np.log(ratios)
    places = np.cumsum([0, *np.maximum(np.diff(logs), math.log(LEAST_RATIO_STEP))])
    middle = len(ratios) // 2
    return tuple(
        float(f"{ratio:.3g}") for ratio in ratios[middle] * np.exp(places - places[middle])
    )


def fit_anchors(model: ModelConfig, dataset: Dataset) -> ModelConfig:
    """Move the finest level's sizes and the ratios to the data's. No two anchors come out alike.

    A level's sizes shrink by one factor, and so stay as far apart as they were.
    """
    if isinstance(model, SsdConfig):
        return _fit_default_boxes(model, input_sides(model, dataset))
    if isinstance(model, AnchoredYoloConfig) and model.hidden:  # A Darknet file keeps its own.
        return replace(model, shapes=_dimension_clusters(model.shapes, input_sides(model, dataset)))
    if not (anchors := model.anchors):
        return model
    sides = input_sides(model, dataset)
    shapes = np.percentile(sides[:, 1] / sides[:, 0], np.linspace(10, 90, len(anchors.ratios)))
    ratios = _spread(shapes.clip(1 / MOST_RATIO, MOST_RATIO))
    small = float(np.percentile(np.sqrt(sides.prod(axis=1)), 10))
    shrink = min(1.0, max(0.3, small / anchors.sizes[0][0]))
    finer = (tuple(round(size * shrink, 1) for size in anchors.sizes[0]), *anchors.sizes[1:])
    for change in ({"sizes": finer}, {"ratios": ratios}):
        changed = replace(anchors, **change)
        gain = best_anchor_iou(changed, sides).mean() - best_anchor_iou(anchors, sides).mean()
        anchors = changed if gain > WORTHWHILE_ANCHOR_GAIN else anchors
    return model.with_anchors(anchors)


def _mean_fit(shapes: Shapes, sides: NDArray[np.float64]) -> float:
    return float(_shape_ious(np.concatenate(shapes), sides).max(axis=1).mean())


def _fit_default_boxes(model: SsdConfig, sides: NDArray[np.float64]) -> SsdConfig:
    """Shrink the finest level's scale to the small objects'."""
    first, *others = model.default_boxes.scales
    small = float(np.percentile(np.sqrt(sides.prod(axis=1)), 10)) / model.input.short_side
    scales = (round(min(first, max(0.3 * first, small)), 3), *others)
    finer = replace(model, default_boxes=replace(model.default_boxes, scales=scales))
    gain = _mean_fit(finer.shapes, sides) - _mean_fit(model.shapes, sides)
    return finer if gain > WORTHWHILE_ANCHOR_GAIN else model


def _dimension_clusters(shapes: Shapes, sides: NDArray[np.float64]) -> Shapes:
    """k-means under IoU (Redmon and Farhadi, 2017), from `shapes`. An idle one stays as it is."""
    means = np.concatenate(shapes).astype(float)
    for _ in range(CLUSTERING_ROUNDS):
        nearest = _shape_ious(means, sides).argmax(axis=1)
        for number in np.unique(nearest):
            means[number] = sides[nearest == number].mean(axis=0)
    found = iter(means.clip(min=1).round(1).tolist())
    fitted = tuple(tuple(tuple(next(found)) for _ in level) for level in shapes)
    gain = _mean_fit(fitted, sides) - _mean_fit(shapes, sides)
    return fitted if gain > WORTHWHILE_ANCHOR_GAIN else shapes


def make_room_for_detections(model: ModelConfig, dataset: Dataset) -> ModelConfig:
    """Keep at least twice as many detections as the most crowded image has objects."""
    most = int(np.bincount(dataset.objects["image"], minlength=1).max())
    limit = max(model.output.max_detections, 2 * most)
    return replace(model, output=replace(model.output, max_detections=limit))


def fit_to_crowds(model: ModelConfig, dataset: Dataset) -> ModelConfig:
    """Leave room for the most crowded image, at every stage that keeps a fixed count."""
    counts = np.bincount(dataset.objects["image"])
    model, most = make_room_for_detections(model, dataset), int(counts.max())
    if isinstance(model, DenseConfig):
        wanted = min(CANDIDATES_PER_OBJECT * most, MOST_CANDIDATES)
        return replace(model, candidates=max(model.candidates, wanted, 2 * most))
    if not isinstance(model, RCNNConfig):  # There, each region costs a pass of the whole network.
        sampler = model.head.sampler
        regions = max(sampler.count, min(256, 32 * math.ceil(counts.mean() * 12 / 32)))
        model = replace(model, head=replace(model.head, sampler=replace(sampler, count=regions)))
    if not isinstance(model, RpnDetectorConfig):
        return model
    return model.with_rpn(
        post_nms_top_n=max(model.rpn.post_nms_top_n, 3 * most),
        pre_nms_top_n=max(model.rpn.pre_nms_top_n, 6 * most),
        train_post_nms_top_n=max(model.rpn.train_post_nms_top_n, 3 * most),
        train_pre_nms_top_n=max(model.rpn.train_pre_nms_top_n, 6 * most),
    )
