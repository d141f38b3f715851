"""Choosing a new run's data, model and recipe from what the user asked for."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.sources import Source
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.catalog import CheckpointHints
from frcnn_cli.models.config import ModelConfig, OutputConfig
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.presets import PRESETS
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunConfig

HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 200
CUDA_BATCH_SIZE = 16
HEAVY_MODEL_RATE = 2e-4


@dataclass(frozen=True)
class Request:
    """The options of `frcnn train`. None leaves the choice to us."""

    preset: str | None = None
    backbone: str | None = None
    pretrained: bool = True
    init: str | None = None
    hints: CheckpointHints | None = None
    size: tuple[int | None, int | None] = (None, None)
    epochs: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0


class TrainingData(NamedTuple):
    train: Dataset
    validation: Dataset
    metric: str


def plan_run(
    source: Source, request: Request, initial: ModelInfo | None, cuda: bool, processes: int
) -> tuple[RunConfig, TrainingData]:
    model = _as_our_own(initial.config) if initial else _from_preset(request)
    model = replace(model, input=model.input.with_sides(*request.size))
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
        held_out = tuple(labelled.sample(count, request.seed).ids.tolist())
    config = RunConfig(
        dataset=source.locator,
        train_split=source.train_split,
        validation_split=source.validation_split,
        held_out=held_out,
        classes=labelled.classes,
        model=_fit_to_crowds(model, labelled),
        recipe=_choose_recipe(request, model, cuda, processes),
        pretrained=request.pretrained,
        init=Path(request.init).name if request.init else None,
    )
    return config, divide(source, config, labelled)


def divide(source: Source, config: RunConfig, labelled: Dataset) -> TrainingData:
    """Split `labelled` as the run's configuration says."""
    if match_classes(labelled.classes, config.classes) != list(range(len(config.classes))):
        raise FrcnnError(f"The classes of {source.locator} have changed since this run began.")
    if config.validation_split:
        return TrainingData(labelled, source.load(config.validation_split), source.metric)
    train, validation = (labelled.having_ids(config.held_out, invert) for invert in (True, False))
    return TrainingData(train, validation, source.metric)


def _as_our_own(model: ModelConfig) -> ModelConfig:
    """Training resizes with a filter, and AP needs faint detections, whatever the origin."""
    return replace(
        model,
        input=replace(model.input, antialias=True, scale_first=False),
        output=replace(model.output, score_floor=OutputConfig().score_floor),
    )


def _from_preset(request: Request) -> ModelConfig:
    model = PRESETS.get(request.preset or "compact")
    if model is None:
        raise UsageError(
            f"There is no preset '{request.preset}'. Choose from {', '.join(PRESETS)}."
        )
    backbone = replace(
        model.backbone,
        name=request.backbone or model.backbone.name,
        frozen_stride=model.backbone.frozen_stride if request.pretrained else 0,
        frozen_norms=request.pretrained,
    )
    return replace(model, backbone=backbone)


def _fit_to_crowds(model: ModelConfig, dataset: Dataset) -> ModelConfig:
    """Leave room for the most crowded image, at every stage that keeps a fixed count."""
    most = int(np.bincount(dataset.objects["image"]).max())
    rpn = model.rpn
    return replace(
        model,
        output=replace(model.output, max_detections=max(model.output.max_detections, 2 * most)),
        rpn=replace(
            rpn,
            proposals=max(rpn.proposals, 3 * most),
            top_per_level=max(rpn.top_per_level, 6 * most),
            train_proposals=max(rpn.train_proposals, 3 * most),
            train_top_per_level=max(rpn.train_top_per_level, 6 * most),
        ),
    )


def _choose_recipe(request: Request, model: ModelConfig, cuda: bool, processes: int) -> Recipe:
    base = Recipe()
    cuda_batch = CUDA_BATCH_SIZE if model.is_light else base.batch_size
    batch_size = request.batch_size or processes * (cuda_batch if cuda else base.batch_size)
    rate = base.learning_rate if model.is_light else HEAVY_MODEL_RATE
    return Recipe(
        epochs=None if request.minutes else request.epochs or base.epochs,
        minutes=request.minutes,
        batch_size=batch_size,
        learning_rate=request.learning_rate or rate * math.sqrt(batch_size / base.batch_size),
        pretrained_rate_share=base.pretrained_rate_share if request.pretrained else 1.0,
        seed=request.seed,
    )
