"""What is in a dataset, and what may go wrong with it, before any training."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.duplicates import compare_pictures
from frcnn_cli.data.labels import describe_repairs
from frcnn_cli.data.sources import Source
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.config.presets import DISTILLED
from frcnn_cli.output.drawing import contact_sheet, thumbnail
from frcnn_cli.training.setup.auto_anchor import (
    best_anchor_iou,
    fit_anchors,
    fit_input,
    input_sides,
)

SHEET_IMAGES = 20


@dataclass(frozen=True)
class BoxSizes:
    input_side: int
    percentiles: dict[int, float]
    """Of the square root of a box's area, in input pixels."""
    anchor_sizes: list[float]
    anchor_ratios: list[float]
    share_fitting: float
    """The boxes whose shape some anchor fits with an IoU of 0.5 or more."""


@dataclass(frozen=True)
class Findings:
    format: str
    images: dict[str, int]
    images_without_objects: dict[str, int]
    boxes: dict[str, dict[str, int]]
    """By class, then by split."""
    box_sizes: BoxSizes | None
    repairs: list[str]
    duplicates: list[list[str]]
    """Each is one picture, as it stands in different splits."""
    unreadable: list[str]


def load_splits(source: Source) -> dict[str, Dataset]:
    """The splits that training and evaluation use."""
    used = (source.train_split, source.validation_split, source.test_split)
    return {split: source.load(split, quiet=True) for split in dict.fromkeys(used) if split}


def examine(source: Source, splits: dict[str, Dataset]) -> Findings:
    boxes: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(splits, 0))
    spelled: dict[str, str] = {}
    for split, dataset in splits.items():
        counts = np.bincount(dataset.objects["label"], minlength=len(dataset.classes))
        for name, count in zip(dataset.classes, counts.tolist(), strict=True):
            boxes[spelled.setdefault(class_key(name), name)][split] = count
    duplicates, unreadable = compare_pictures(splits)
    return Findings(
        format=source.format,
        images={split: len(dataset) for split, dataset in splits.items()},
        images_without_objects={
            split: len(dataset) - len(np.unique(dataset.objects["image"]))
            for split, dataset in splits.items()
        },
        boxes=dict(boxes),
        box_sizes=_box_sizes(next(iter(splits.values()))),
        repairs=[line for dataset in splits.values() for line in describe_repairs(dataset, None)],
        duplicates=duplicates,
        unreadable=unreadable,
    )


def _box_sizes(dataset: Dataset) -> BoxSizes | None:
    if not len(dataset.objects):
        return None
    model = fit_anchors(fit_input(DISTILLED, dataset, cuda=False), dataset)
    sides, anchors = input_sides(model, dataset), model.anchors
    assert anchors
    return BoxSizes(
        model.input.short_side,
        {p: round(float(np.percentile(np.sqrt(sides.prod(axis=1)), p)), 1) for p in (10, 50, 90)},
        [size for level in anchors.sizes for size in level],
        list(anchors.ratios),
        float((best_anchor_iou(anchors, sides) >= 0.5).mean()),
    )


def draw_sheet(dataset: Dataset) -> Image.Image:
    part, pictures = dataset.sample(SHEET_IMAGES, 0), []
    for image in range(len(part)):
        with suppress(FrcnnError):  # `examine` names it.
            pictures.append(thumbnail(part.path(image), part.truth(image), scores=False))
    return contact_sheet(pictures)
