"""`check_dataset`: what is in a dataset, and what may go wrong with it, before any training."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from frcnn_cli.data.accounting import liberties, unused_files
from frcnn_cli.data.collection import open_collection
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.division import divide
from frcnn_cli.data.repairs import describe
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.output.drawing import contact_sheet, thumbnail
from frcnn_cli.output.stamps import write_picture
from frcnn_cli.training.setup.advice import advise
from frcnn_cli.training.setup.auto_anchor import best_anchor_iou, input_sides
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.training.setup.plan import describe_mirroring, fit_model
from frcnn_cli.training.stored_split import in_content_order
from frcnn_cli.workflows.keywords import NameOrPath, as_list, existing_path
from frcnn_cli.workflows.lineage import info_of, record_of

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
class DatasetReport:
    format: str
    images: dict[str, int]
    """By split, once the training side has lost what the scored side also has."""
    images_without_objects: dict[str, int]
    boxes: dict[str, dict[str, int]]
    """By class, then by split."""
    masks: dict[str, int]
    """How many of the boxes have one, by split."""
    box_sizes: BoxSizes | None
    repairs: list[str] = field(repr=False)
    duplicates: list[list[str]] = field(repr=False)
    """Each is one picture, as it stands in different splits."""
    unreadable: list[str]
    held_out: list[str] = field(repr=False)
    """The images that `train` would validate on."""
    unused: dict[str, list[str]] = field(repr=False)
    """The image and label files that play no part, by reason."""
    advice: list[str]
    contact_sheet: Path


def check_dataset(
    dataset: NameOrPath | Iterable[NameOrPath],
    *,
    images: NameOrPath | None = None,
    out: NameOrPath | None = None,
) -> DatasetReport:
    """Look into a dataset as `train` would with its defaults, as `frcnn data check` does.

    `dataset` is a set's name, a path, or a list of those. The contact sheet goes to `out`.
    """
    collection = open_collection(as_list("--dataset", dataset), existing_path("--images", images))
    options = TrainingOptions().starting_from(collection)
    start = locate(options.init) if options.init else None
    division = divide(collection, record_of(start) if start else ImageRecord(), named_tests=True)
    names = dict.fromkeys(name for part in division.parts for name in part.splits)
    splits = {
        name: Dataset.joined([part.splits[name] for part in division.parts if name in part.splits])
        for name in names
    }
    train = in_content_order(division.train)
    shown = next((each for each in (train, *splits.values()) if len(each.objects)), train)
    model = options.design(info_of(start).config if start else None)
    if len(shown.objects):
        model = fit_model(model, shown, options, collection.is_own, cuda=False)
    mirroring = describe_mirroring(train) if collection.is_own and len(train.objects) else None
    counts = {name: each.box_counts().tolist() for name, each in splits.items()}
    sheet = (Path(out).expanduser() if out else new_run_folder("check")) / "contact-sheet.jpg"
    write_picture(sheet, _draw_sheet(shown))
    return DatasetReport(
        format=collection.format,
        images={name: len(each) for name, each in splits.items()},
        images_without_objects={
            name: len(each) - len(np.unique(each.objects["image"])) for name, each in splits.items()
        },
        boxes={
            label: {name: counts[name][at] for name in splits}
            for at, label in enumerate(train.classes)
        },
        masks={name: int(each.masked.sum()) for name, each in splits.items()},
        box_sizes=_box_sizes(model, shown),
        repairs=describe("Labels", division.repairs | liberties(collection), None),
        duplicates=division.duplicates,
        unreadable=list(division.problems.values()),
        held_out=division.validation.paths.tolist(),
        unused=unused_files(collection, division.dropped),
        advice=[*advise(division, model), *filter(None, [mirroring, _describe_masks(train)])],
        contact_sheet=sheet,
    )


def _describe_masks(train: Dataset) -> str | None:
    masked, count = int(train.masked.sum()), len(train.objects)
    if masked and not train.has_outlines:
        return "The masks are only crowds or the boxes' own rectangles, so they are not trained."
    if 0 < masked < count:
        return f"{masked:,} of {count:,} training objects have a mask; the others teach boxes only."
    return None


def _box_sizes(model: ModelConfig, dataset: Dataset) -> BoxSizes | None:
    if not len(dataset.objects):
        return None
    sides, anchors = input_sides(model, dataset), model.anchors
    assert anchors
    return BoxSizes(
        model.input.short_side,
        {p: round(float(np.percentile(np.sqrt(sides.prod(axis=1)), p)), 1) for p in (10, 50, 90)},
        [size for level in anchors.sizes for size in level],
        list(anchors.ratios),
        float((best_anchor_iou(anchors, sides) >= 0.5).mean()),
    )


def _draw_sheet(dataset: Dataset) -> Image.Image:
    part = dataset.sample(SHEET_IMAGES, 0)
    return contact_sheet(
        [thumbnail(part.path(at), part.truth(at), scores=False) for at in range(len(part))]
    )
