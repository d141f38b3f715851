"""Validating a run's weights, and keeping them and its record on disk."""

import math
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import torch

from frcnn_cli.console import notice
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.evaluation.results import tabulate
from frcnn_cli.evaluation.scoring import detect_share, join_shares, score_table
from frcnn_cli.inference.torch_backend import TorchBackend
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.model_file import save_model
from frcnn_cli.models.network import Network
from frcnn_cli.training.checkpoint import Checkpoint, State
from frcnn_cli.training.history import History
from frcnn_cli.training.learner import Learner
from frcnn_cli.training.pace import Pace
from frcnn_cli.training.run_folder import RunConfig, RunFolder, RunResult, write_json
from frcnn_cli.training.setup.plan import TrainingData


@dataclass
class Keeper:
    run: RunFolder
    config: RunConfig
    data: TrainingData
    validation: Dataset
    state: State
    pace: Pace
    steps_per_epoch: int

    def __post_init__(self) -> None:
        self.history = History(self.run, self.state.step)

    def _epochs(self, step: int | None = None) -> float:
        return round((step or self.state.step) / self.steps_per_epoch, 3)

    def log(self, **figures: float) -> None:
        figures = {"epoch": self._epochs(), "seconds": self.pace.seconds(), **figures}
        rounded = {name: float(f"{value:.6g}") for name, value in figures.items()}
        self.state.log.append({"step": self.state.step, **rounded})

    def validate(self, model: Network, device: torch.device, group: ProcessGroup) -> float | None:
        """The mAP, or None where the validation images hold no object."""
        state, began = self.state, self.pace.seconds()
        backend = TorchBackend(model, ModelInfo(model.config, self.config.classes), device)
        share = detect_share(backend, self.validation, group, self.data.proposals)
        in_time = takewhile(lambda _: self.pace.may_go_on_validating(), share)
        found = join_shares(list(in_time), group)
        state.validated_step, state.validation_seconds = state.step, self.pace.seconds() - began
        done = self.validation.subset(range(len(found)))
        score = score_table(done, tabulate(found, done.classes), self.data.metric).map
        if score is not None:
            self.log(validation_map=score)
            notice(f"Epoch {self._epochs():g}: validation mAP {score:.3f} ({self.data.metric})")
        return score

    def save(self, model: Network, path: Path, score: float | None = None) -> None:
        images, metric = len(self.data.train), self.data.metric
        info = self.config.model_info(model.config, images, self._epochs(), metric, score)
        save_model(model, info, path)

    def keep(self, model: Network, score: float | None) -> None:
        """Save `model` as the newest, and as the best if it is."""
        state = self.state
        state.validations_since_best += score is not None
        self.save(model, self.run.last_file, score)
        if state.best_map is None or (score is not None and score >= state.best_map):
            state.best_map, state.best_step, state.validations_since_best = score, state.step, 0
            self.save(model, self.run.best_file, score)
        self.history.write(state.log)

    def checkpoint(self, learner: Learner, score: float | None) -> float:
        """Save everything. Gives the progress, which is 1 if the run should stop early."""
        state = self.state
        self.keep(learner.average, score)
        out_of_patience = state.validations_since_best >= (self.config.recipe.patience or math.inf)
        if out_of_patience and state.step >= 2 * state.best_step:
            notice(f"Stopping early: no gain since epoch {self._epochs(state.best_step):g}.")
            state.progress = 1.0
        state.seconds = self.pace.seconds()
        Checkpoint(state, learner.state_dict()).save(self.run.checkpoint_file)
        return state.progress

    def finish(self) -> None:
        self.history.finish(self.state.log)
        result = RunResult(
            epochs=self._epochs(),
            minutes=round(self.pace.seconds() / 60, 2),
            validation_metric=self.data.metric,
            validation_map=self.state.best_map,
            best_epoch=self._epochs(self.state.best_step),
        )
        write_json(self.run.result_file, result)
