"""The stages that learn by gradient: one for most recipes, and four for alternating training."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch import nn

from frcnn_cli.models.config import ModelConfig, RpnDetectorConfig, TwoStageConfig
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.model_file import load_any
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.models.transfer import reconfigure, transfer
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.training.freezing import freeze
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunConfig
from frcnn_cli.training.setup.choices import Freeze

COORDINATE_GRADIENT = 0.05
"""The share of the head's gradient that reaches the proposals' coordinates in non-approximate
joint training. All of it would drown the RPN's own loss, and the proposals would collapse."""


class Stage(NamedTuple):
    model: ModelConfig
    title: str = ""
    learns: Callable[[TwoStageDetector], list[nn.Module | None]] | None = None
    """The parts of the network that change, if not all."""
    start: float = 0.0
    end: float = 1.0
    """The stage spans the run's progress from `start` to `end`."""

    def share_done(self, progress: float) -> float:
        return (progress - self.start) / (self.end - self.start)


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    """The count of steps taken, in all stages."""
    progress: float = 0.0
    """The share of the run that is done, by its steps or by its minutes."""
    stage: int = 0
    stage_began: int = 0
    """The count of steps taken before the present stage."""

    def leave(self, stage: Stage) -> None:
        self.progress, self.stage, self.stage_began = stage.end, self.stage + 1, self.step

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for field in fields(self):
            setattr(self, field.name, state[field.name])


def plan_stages(model: ModelConfig, recipe: Recipe) -> list[Stage]:
    if isinstance(model, TwoStageConfig) and model.scores_with_svms:
        # The softmax is scaffolding: SVMs and box regressors are fitted to its features.
        head = replace(model.head, scoring="softmax", regression="none")
        return [Stage(replace(model, head=head), "Fine-tuning")]
    if not isinstance(model, RpnDetectorConfig):
        return [Stage(model)]
    through_boxes = recipe.schedule == "non-approximate"
    model = model.with_rpn(coordinate_gradient=COORDINATE_GRADIENT if through_boxes else 0.0)
    if recipe.schedule != "alternating":
        return [Stage(model)]
    apart = model.with_rpn(shared=False)
    steps = [
        Stage(
            apart,
            "Step 1: the RPN, on a trunk of its own",
            lambda m: [m.proposer_trunk, m.proposer],
        ),
        Stage(apart, "Step 2: the detector, on those proposals", lambda m: [m.trunk, m.roi_heads]),
        Stage(model, "Step 3: the RPN's layers, on the detector's trunk", lambda m: [m.proposer]),
        Stage(model, "Step 4: the detector's head, on the new proposals", lambda m: [m.roi_heads]),
    ][: 4 if model.rpn.shared else 2]
    ends = list(accumulate(recipe.step_shares[: len(steps)], initial=0.0))
    return [
        step._replace(start=ends[number] / ends[-1], end=ends[number + 1] / ends[-1])
        for number, step in enumerate(steps)
    ]


def initial_model(config: RunConfig, stage: Stage, with_weights: bool) -> DetectionModel:
    """The model for `stage`; `with_weights`, as the run's detector or classifier has them."""
    if with_weights and config.init:
        before = torch.get_rng_state()
        source, known = load_any(locate(config.init, config.init_hints))
        if known.config.masks and not stage.model.masks:
            # Building draws random numbers. An unused head must not change what new layers get.
            torch.set_rng_state(before)
            source = reconfigure(source, known.config.without_masks(), len(known.classes))
        return transfer(source, known.classes, ModelInfo(stage.model, config.classes))
    return build(stage.model, len(config.classes), with_weights and config.pretrained)


def prepare(model: DetectionModel, stage: Stage, frozen: Freeze | None = None) -> DetectionModel:
    """Put `model` in training mode, with all that `stage` leaves alone frozen too."""
    freeze(model.train(), frozen)
    if stage.learns and isinstance(model, TwoStageDetector):
        for part in set(model.children()) - set(stage.learns(model)):
            part.requires_grad_(False)
            part.train(not isinstance(part, Trunk))  # Its norms must keep their statistics too.
    return model
