"""Choosing a new run's data, model and recipe from what the user asked for."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.sources import Source
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.proposal_files import read_proposals
from frcnn_cli.evaluation.scoring import proposals_for
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.config.paper_presets import PAPER_PRESETS
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.zoo import absolute
from frcnn_cli.proposals.sources import ProposalSource
from frcnn_cli.training.recipe import PRESET_RECIPES, Recipe, paper_recipe
from frcnn_cli.training.run_folder import RunConfig
from frcnn_cli.training.setup.auto_anchor import fit_anchors, fit_input, fit_to_crowds
from frcnn_cli.training.setup.options import TrainingOptions

HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 200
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
    source: Source, options: TrainingOptions, initial: ModelInfo | None, cuda: bool, processes: int
) -> tuple[RunConfig, TrainingData]:
    model = options.design(initial.config if initial else None)
    if source.train_split is None:
        raise FrcnnError(
            f"{source.locator} has no training split, only {', '.join(source.splits)}."
        )
    labelled = source.load(source.train_split)
    if not labelled.classes:
        raise FrcnnError(f"The {source.train_split} split of {source.locator} has no boxes.")
    held_out: tuple[str, ...] = ()
    if source.validation_split is None:
        if len(labelled) < 2:
            raise FrcnnError("Training needs two images or more, since one is kept to validate.")
        count = min(MOST_HELD_OUT, math.ceil(HELD_OUT_SHARE * len(labelled)))
        held_out = tuple(labelled.sample(count, options.seed).ids.tolist())
    if source.is_own and model.is_light:
        model = fit_input(model, labelled, cuda)
    model = model.with_sides(*options.size)
    if source.is_own and not options.sets_anchors:
        model = fit_anchors(model, labelled)
    config = RunConfig(
        dataset=source.locator,
        train_split=source.train_split,
        validation_split=source.validation_split,
        held_out=held_out,
        classes=labelled.classes,
        model=options.overrides.apply(fit_to_crowds(model, labelled)),
        recipe=_choose_recipe(
            options, model, len(labelled) if source.is_own else None, cuda, processes
        ),
        pretrained=options.pretrained,
        init=options.init and absolute(options.init),
        init_hints=options.hints,
        proposals_file=options.proposals_file,
    )
    return config, divide(source, config, labelled)


def divide(source: Source, config: RunConfig, labelled: Dataset) -> TrainingData:
    """Split `labelled` as the run's configuration says."""
    if match_classes(labelled.classes, config.classes) != list(range(len(config.classes))):
        raise FrcnnError(f"The classes of {source.locator} have changed since this run began.")
    if config.validation_split:
        train, validation = labelled, source.load(config.validation_split)
        parts = [train, validation]
    else:
        train, validation = (labelled.having_ids(config.held_out, out) for out in (True, False))
        parts = [labelled]
    listed = read_proposals(Path(config.proposals_file), *parts) if config.proposals_file else None
    return TrainingData(train, validation, source.metric, proposals_for(config.model, listed))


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
        seed=options.seed,
    )


def _our_recipe(options: TrainingOptions, model: ModelConfig, own_images: int | None) -> Recipe:
    base = PRESET_RECIPES.get(options.preset or "", Recipe())
    pretrained = options.pretrained and model.backbone.name != "zf"
    return replace(
        base,
        patience=PATIENCE if own_images and not options.epochs else None,
        learning_rate=base.learning_rate if model.is_light else HEAVY_MODEL_RATE,
        pretrained_rate_share=base.pretrained_rate_share if pretrained else 1.0,
    )
