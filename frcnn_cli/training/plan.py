"""Choosing a new run's data, model and recipe from what the user asked for."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.sources import Source
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.catalog import BUNDLED, CheckpointHints, absolute
from frcnn_cli.models.config import ModelConfig, OutputConfig
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.presets import PRESETS
from frcnn_cli.training.fitting import fit_anchors, fit_input, fit_to_crowds
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunConfig

HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 200
CUDA_BATCH_SIZE = 16
HEAVY_MODEL_RATE = 2e-4
# A small set is repeated until about this many images have been seen.
CPU_IMAGES_SEEN, CUDA_IMAGES_SEEN = 8_000, 30_000
MOST_EPOCHS = 200
PATIENCE = 10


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

    def starting_from(self, source: Source) -> "Request":
        """A user's own set starts from the bundled detector, unless another design is asked for."""
        chosen = self.init or self.preset or self.backbone or not self.pretrained
        return self if chosen or not source.is_own else replace(self, init=BUNDLED)


class TrainingData(NamedTuple):
    train: Dataset
    validation: Dataset
    metric: str


def plan_run(
    source: Source, request: Request, initial: ModelInfo | None, cuda: bool, processes: int
) -> tuple[RunConfig, TrainingData]:
    model = _as_our_own(initial.config) if initial else _from_preset(request)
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
    if source.is_own and model.is_light:
        model = fit_input(model, labelled, cuda)
    model = replace(model, input=model.input.with_sides(*request.size))
    if source.is_own:
        model = fit_anchors(model, labelled)
    config = RunConfig(
        dataset=source.locator,
        train_split=source.train_split,
        validation_split=source.validation_split,
        held_out=held_out,
        classes=labelled.classes,
        model=fit_to_crowds(model, labelled),
        recipe=_choose_recipe(
            request, model, len(labelled) if source.is_own else None, cuda, processes
        ),
        pretrained=request.pretrained,
        init=request.init and absolute(request.init),
        init_hints=request.hints,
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


def _choose_recipe(
    request: Request, model: ModelConfig, own_images: int | None, cuda: bool, processes: int
) -> Recipe:
    base = Recipe()
    cuda_batch = CUDA_BATCH_SIZE if model.is_light else base.batch_size
    batch_size = request.batch_size or processes * (cuda_batch if cuda else base.batch_size)
    rate = base.learning_rate if model.is_light else HEAVY_MODEL_RATE
    epochs = base.epochs
    if own_images and epochs:
        wanted = (CUDA_IMAGES_SEEN if cuda else CPU_IMAGES_SEEN) / own_images
        epochs = min(MOST_EPOCHS, max(epochs, round(wanted)))
    return Recipe(
        epochs=None if request.minutes else request.epochs or epochs,
        patience=PATIENCE if own_images and not request.epochs else None,
        minutes=request.minutes,
        batch_size=batch_size,
        learning_rate=request.learning_rate or rate * math.sqrt(batch_size / base.batch_size),
        pretrained_rate_share=base.pretrained_rate_share if request.pretrained else 1.0,
        seed=request.seed,
    )
