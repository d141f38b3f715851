"""The one place where a new run's options and data become its configuration."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.console import notice
from frcnn_cli.data.collection import Collection
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.division import Division
from frcnn_cli.data.repairs import some_of
from frcnn_cli.data.sources import label_ids
from frcnn_cli.evaluation.proposal_files import read_proposals
from frcnn_cli.evaluation.scoring import proposals_for
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.config.preset_names import PAPER_PRESETS
from frcnn_cli.models.io.info import Tiling
from frcnn_cli.models.io.zoo import absolute
from frcnn_cli.proposals.sources import ProposalSource
from frcnn_cli.training.preset_recipes import our_recipe, paper_recipe
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunConfig
from frcnn_cli.training.setup.auto_anchor import (
    fit_anchors,
    fit_input,
    fit_to_crowds,
    make_room_for_detections,
)
from frcnn_cli.training.setup.exclusive_classes import has_exclusive_classes
from frcnn_cli.training.setup.mirroring import mirrored_classes
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.training.setup.tiles import as_tiles, choose_tiling, object_sizes, tiles_to_cover
from frcnn_cli.training.stored_split import SplitByContent, in_content_order

CUDA_BATCH_SIZE = 16
HEAVY_MODEL_RATE = 2e-4
# A small set is repeated until about this many images have been seen.
CPU_IMAGES_SEEN, CUDA_IMAGES_SEEN = 8_000, 30_000
MOST_EPOCHS = 200
PATIENCE = 10


class TrainingData(NamedTuple):
    train: Dataset
    validation: Dataset
    metric: str
    proposals: ProposalSource | None = None


def plan_run(
    collection: Collection,
    division: Division,
    options: TrainingOptions,
    design: ModelConfig,
    ancestors: ImageRecord,
    cuda: bool,
    processes: int,
    earlier_tiling: Tiling | None = None,
) -> tuple[RunConfig, TrainingData]:
    """`design` is the model that the options ask for, before it is fitted to the data.

    `earlier_tiling` is the starting model's, which goes on with tiles unless told not to.
    """
    train, validation = in_content_order(division.train), in_content_order(division.validation)
    tiling = earlier_tiling if options.masks_only else None
    if not options.masks_only and (earlier_tiling if options.tile is None else options.tile):
        tiling = choose_tiling(design.with_sides(*options.size).input, train)
    model = fit_model(design, train, options, collection.is_own, cuda, tiling)
    views = int(tiles_to_cover(train, tiling).sum()) if tiling else len(train)
    on_seen = options.masks_only and bool(ancestors.trained_on(validation).any())
    recipe = _choose_recipe(options, model, views if collection.is_own else None, cuda, processes)
    if tiling or options.freeze not in (None, "none"):
        # A teacher sees only whole images, and teaches only the backbone.
        recipe = replace(recipe, teacher=None)
    first = collection.sources[0]
    config = RunConfig(
        datasets=collection.locators,
        images=str(collection.images) if collection.images else None,
        train_split="+".join(
            dict.fromkeys(filter(None, (each.train_split for each in collection.sources)))
        ),
        held_out=tuple(sorted(division.held_out)),
        classes=train.classes,
        label_ids=label_ids(first, train.classes),
        model=options.overrides.apply(model),
        recipe=_with_flips(recipe, options, train, collection.is_own),
        pretrained=options.pretrained,
        init=options.init and absolute(options.init),
        init_hints=options.hints,
        proposals_file=options.proposals_file,
        split=SplitByContent.of(train, validation),
        seen=ancestors.extended(train, [] if on_seen else division.scored),
        validates_on_seen=on_seen,
        tile=tiling,
        object_sizes=None if tiling else object_sizes(model.input, train),
        exclusive_classes=has_exclusive_classes(train),
    )
    return config, training_data(config, train, validation, collection.metric)


def training_data(
    config: RunConfig, train: Dataset, validation: Dataset, metric: str
) -> TrainingData:
    listed = None
    if config.proposals_file:
        listed = read_proposals(Path(config.proposals_file), Dataset.joined([train, validation]))
    return TrainingData(train, validation, metric, proposals_for(config.model, listed))


def fit_model(
    model: ModelConfig,
    train: Dataset,
    options: TrainingOptions,
    is_own: bool,
    cuda: bool,
    tiling: Tiling | None = None,
) -> ModelConfig:
    """A paper's preset keeps the paper's settings, whatever the data."""
    if options.masks_only:
        return model
    is_paper_s = options.preset in PAPER_PRESETS
    if tiling:
        train = as_tiles(train, tiling)
    elif is_own and model.is_light and not is_paper_s:
        model = fit_input(model, train, cuda)
    model = model.with_sides(*options.size)
    if is_paper_s:
        return make_room_for_detections(model, train)
    if is_own and not options.sets_anchors:
        model = fit_anchors(model, train)
    return fit_to_crowds(model, train)


def describe_mirroring(train: Dataset) -> str | None:
    pairs = [" and ".join(pair) for pair in mirrored_classes(train)]
    return (
        f"Training flips no image, since these classes mirror each other: {some_of(pairs)}. "
        "--flip overrides that."
        if pairs
        else None
    )


def _with_flips(recipe: Recipe, options: TrainingOptions, train: Dataset, is_own: bool) -> Recipe:
    flip = options.flip or "horizontal"
    if not options.flip and is_own and (mirroring := describe_mirroring(train)):
        notice(mirroring)
        flip = "none"
    shares = {"none": (0.0, 0.0), "horizontal": (0.5, 0.0), "both": (0.5, 0.5)}[flip]
    return replace(
        recipe, augmentation=replace(recipe.augmentation, flip=shares[0], vertical_flip=shares[1])
    )


def _choose_recipe(
    options: TrainingOptions, model: ModelConfig, own_images: int | None, cuda: bool, processes: int
) -> Recipe:
    if options.preset in PAPER_PRESETS:
        base = paper_recipe(model, options.schedule)
        batch_size = options.batch_size or processes * math.ceil(base.batch_size / processes)
        rate = base.learning_rate * batch_size / base.batch_size
    else:
        base = _our_recipe(options, model, own_images)
        cuda_batch = CUDA_BATCH_SIZE if model.is_light else base.batch_size
        batch_size = options.batch_size or processes * (cuda_batch if cuda else base.batch_size)
        rate = base.learning_rate * math.sqrt(batch_size / base.batch_size)
        if own_images and base.epochs:
            wanted = (CUDA_IMAGES_SEEN if cuda else CPU_IMAGES_SEEN) / own_images
            base = replace(base, epochs=min(MOST_EPOCHS, max(base.epochs, round(wanted))))
    if options.epochs or options.minutes:
        base = replace(base, epochs=options.epochs, minutes=options.minutes, steps=None)
    return replace(
        base,
        batch_size=batch_size,
        learning_rate=options.learning_rate or rate,
        schedule=options.schedule,
        precision=options.precision,
        seed=options.seed,
        freeze=options.freeze,
        augmentation=options.augmentation.apply(base.augmentation),
    )


def _our_recipe(options: TrainingOptions, model: ModelConfig, own_images: int | None) -> Recipe:
    base = our_recipe(options.preset, model)
    pretrained = options.pretrained and model.backbone.name != "zf"
    return replace(
        base,
        patience=PATIENCE if own_images and not options.epochs else None,
        learning_rate=base.learning_rate if model.is_light else HEAVY_MODEL_RATE,
        pretrained_rate_share=base.pretrained_rate_share if pretrained else 1.0,
    )
