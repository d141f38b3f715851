"""Whether a run learns masks, with which head, and from which images."""

from dataclasses import replace

import numpy as np

from frcnn_cli.console import counted, notice
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.division import MOST_HELD_OUT_OF_NAMED, Division
from frcnn_cli.data.repairs import some_of
from frcnn_cli.data.splits import hold_out
from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import FasterRCNNConfig, MaskHeadConfig, ModelConfig
from frcnn_cli.models.config.mask_presets import LIGHT_MASK_HEAD
from frcnn_cli.models.config.methods import with_mask_head
from frcnn_cli.models.config.preset_names import PAPER_PRESETS
from frcnn_cli.training.setup.options import TrainingOptions


def learnable_masks(dataset: Dataset) -> np.ndarray:
    """For each object. A crowd's mask is of no one object."""
    return dataset.masked & ~dataset.objects["crowd"]


def images_with_masks(dataset: Dataset) -> Dataset:
    return dataset.subset(dataset.objects["image"][learnable_masks(dataset)])


def with_masks_as_due(
    design: ModelConfig,
    initial: ModelConfig | None,
    options: TrainingOptions,
    train: Dataset,
    is_own: bool,
) -> ModelConfig:
    """`design`, with the mask head that the options and the data call for, or with none.

    A named set's masks train only on request, or to keep a starting model's head from going stale.
    """
    count, warm = int(learnable_masks(train).sum()), initial.masks if initial else None
    asked = options.asks_for_masks or bool(design.masks)
    if not count:
        if asked:
            raise UsageError(
                "A mask-rcnn learns from masks, and the training images have only boxes. Label "
                "polygons or masks, or train a faster-rcnn."
            )
        return design
    if not asked and not train.has_outlines:
        return design
    names_method = options.arch or options.preset in (*PAPER_PRESETS, f"compact-{design.arch}")
    by_default = (is_own or warm) and not names_method
    if not isinstance(design, FasterRCNNConfig) or not (asked or by_default):
        if is_own:
            notice(
                f"The set's masks go unused, since {design.arch} learns only boxes. "
                "--arch mask-rcnn learns both."
            )
        return design
    if (without := int((~train.masked & ~train.objects["crowd"]).sum())) and not options.masks_only:
        notice(f"Masks train on {counted(count, 'object')}; {without:,} more have only a box.")
    new = LIGHT_MASK_HEAD if design.is_light else MaskHeadConfig()
    return with_mask_head(design, warm or design.masks or new)


def for_masks_only(division: Division, name: str, classes: tuple[str, ...]) -> Division:
    """The images with masks, under the `classes` of the model `name`, whose boxes are frozen."""
    own = division.train.classes
    matches = match_classes(own, classes)
    present = np.unique(division.train.objects["label"][learnable_masks(division.train)])
    unknown = [own[label] for label in present if matches[label] < 0]
    if len(unknown) == len(present):
        raise UsageError(
            f"--freeze boxes keeps the classes of {name}, which has none of {some_of(unknown)}."
        )
    if unknown:
        notice(f"Left out, since {name} does not detect them: {some_of(unknown)}")
    train, validation = (
        images_with_masks(each.relabelled(classes))
        for each in (division.train, division.validation)
    )
    notice(
        f"Only the mask head learns, from the {len(train):,} of "
        f"{counted(len(division.train), 'training image')} that have masks."
    )
    division = replace(
        division,
        train=train,
        validation=validation,
        held_out=validation.having_ids(division.held_out).ids.tolist(),
    )
    return division if len(validation) else _validating_on_seen_images(division, name)


def _validating_on_seen_images(division: Division, name: str) -> Division:
    pool, none = division.train, np.zeros(len(division.train), bool)
    held = hold_out(pool, MOST_HELD_OUT_OF_NAMED, none, none)
    if held.any() and division.trained_before:
        notice(
            f"No image with masks is new to {name}, so validation takes some that it has trained "
            "on. They choose the best epoch, but score too high: the model file states no score."
        )
    return replace(
        division,
        train=pool.where(~held),
        validation=pool.where(held),
        held_out=pool.ids[held].tolist(),
    )
