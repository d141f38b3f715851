"""The training loop: steps, validation, checkpoints and the clock."""

import io
import math
import pickle
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from typing import Any

import msgspec
import torch
from torch import Tensor

from frcnn_cli.console import notice
from frcnn_cli.data.sources import dataset_name
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.scoring import detect_dataset, score_results
from frcnn_cli.files import replacing
from frcnn_cli.inference.torch_backend import TorchBackend
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo, Provenance
from frcnn_cli.models.model_file import save_model
from frcnn_cli.training.batches import Batch, Batches
from frcnn_cli.training.display import Display
from frcnn_cli.training.learner import Learner
from frcnn_cli.training.plan import TrainingData
from frcnn_cli.training.run_folder import RunConfig, RunFolder, RunResult, write_json

CHECKPOINT_SECONDS = 180
REPORT_SECONDS = 2
MOST_VALIDATION_IMAGES = 500
VALIDATION_IMAGES_PER_MINUTE = 40
TRAINED_PER_VALIDATED = 6
"""Short epochs skip validation until this many images were trained on for each that it takes."""
WRAP_UP_SECONDS = 3


@dataclass
class State:
    """Where a run stands. With the learner's state, all that a resume needs."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    validated_step: int = 0
    validation_seconds: float | None = None
    best_map: float | None = None
    best_step: int = 0
    log: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(
        self,
        run: RunFolder,
        config: RunConfig,
        data: TrainingData,
        device: torch.device,
        started: float,
    ) -> None:
        """`started` is when, by `time.monotonic`, this process began to spend the run's minutes."""
        self.run, self.config, self.data, self.recipe = run, config, data, config.recipe
        self.batches = Batches(data.train, config.model.input, self.recipe)
        most = VALIDATION_IMAGES_PER_MINUTE * (self.recipe.minutes or math.inf)
        self.validation = data.validation.sample(math.ceil(min(most, MOST_VALIDATION_IMAGES)), 0)

        resuming = run.checkpoint_file.exists()
        torch.manual_seed(self.recipe.seed)
        model = FasterRCNN(config.model, len(config.classes), config.pretrained and not resuming)
        self.learner = Learner(model, self.recipe, device)
        self.state = self._restore() if resuming else State()
        self._zero = started - self.state.seconds
        self._seconds_per_step = 0.0

    def _seconds(self) -> float:
        return time.monotonic() - self._zero

    def train(self) -> State:
        state, per_epoch = self.state, self.batches.per_epoch
        saved_at = reported_at = stepped_at = self._seconds()
        recent: list[dict[str, Tensor]] = []
        with Display() as display:
            for batch in self._loader():
                torch.manual_seed(self.recipe.seed * 2**32 + state.step)  # For dropout.
                recent.append(self.learner.step(batch, state.step, state.progress))
                state.step += 1
                now = self._seconds()
                self._advance(now - stepped_at)
                finished, epoch_over = state.progress >= 1, state.step % per_epoch == 0
                save = finished or epoch_over or now - saved_at >= CHECKPOINT_SECONDS
                if save or now - reported_at >= REPORT_SECONDS:
                    self._report(recent, now - reported_at, display)
                    recent, reported_at = [], now
                if save:
                    self._save(validate=finished or (epoch_over and self._validation_is_due()))
                    saved_at = reported_at = self._seconds()
                if finished:
                    break
                stepped_at = self._seconds()
        write_json(self.run.result_file, self._result())
        return state

    def _loader(self) -> Iterator[Batch]:
        if self.state.progress >= 1:
            return
        cuda = self.learner.device.type == "cuda"
        # On the CPU, a loader process pays only where it does not take a core from the model.
        workers = min(12, usable_cores() - 1 if cuda else usable_cores() // 6)
        steps = range(self.state.step, sys.maxsize)
        for batch in torch.utils.data.DataLoader(
            self.batches, batch_size=None, sampler=steps, num_workers=workers, pin_memory=cuda
        ):
            if isinstance(batch, FrcnnError):
                raise batch
            yield batch

    def _advance(self, step_seconds: float) -> None:
        """Move `progress` on, by the count of steps or by the share of the time left."""
        state = self.state
        self._seconds_per_step = 0.9 * (self._seconds_per_step or step_seconds) + 0.1 * step_seconds
        if self.recipe.epochs:
            state.progress = state.step / (self.recipe.epochs * self.batches.per_epoch)
            return
        # Until it has been timed, suppose that validating an image costs as much as learning it.
        guess = self._seconds_per_step * len(self.validation) / self.recipe.batch_size
        reserve = 1.2 * (state.validation_seconds or guess) + WRAP_UP_SECONDS
        left = self._deadline() - self._seconds() - min(reserve, self._deadline() / 3)
        if left < self._seconds_per_step:
            state.progress = 1.0
        else:
            state.progress += (1 - state.progress) * step_seconds / (step_seconds + left)

    def _deadline(self) -> float:
        return 60 * (self.recipe.minutes or math.inf)

    def _validation_is_due(self) -> bool:
        trained = (self.state.step - self.state.validated_step) * self.recipe.batch_size
        time_for_two = self._deadline() - self._seconds() > 3 * (self.state.validation_seconds or 0)
        return trained >= TRAINED_PER_VALIDATED * len(self.validation) and time_for_two

    def _report(self, recent: list[dict[str, Tensor]], seconds: float, display: Display) -> None:
        state = self.state
        losses = {
            name: torch.stack([step[name] for step in recent]).mean().item() for name in recent[0]
        }
        self._require(all(map(math.isfinite, losses.values())))
        speed = len(recent) * self.recipe.batch_size / seconds
        left = self._deadline() - self._seconds()
        if self.recipe.epochs:
            left = (
                self.recipe.epochs * self.batches.per_epoch - state.step
            ) * self._seconds_per_step
        epoch = math.ceil(state.step / self.batches.per_epoch)
        display.update(epoch, state.progress, losses, speed, max(0, left))
        rate = max(group["lr"] for group in self.learner.optimizer.param_groups)
        self._log(**losses, images_per_second=speed, learning_rate=rate)

    def _require(self, finite: bool) -> None:
        if not finite:
            kept = (
                "The last good weights stand" if self.run.last_file.exists() else "None were saved"
            )
            raise FrcnnError(
                f"The loss diverged by step {self.state.step}. {kept} in {self.run.path}. "
                f"Start anew with a lower rate, such as --lr {self.recipe.learning_rate / 10:g}"
            )

    def _epochs(self) -> float:
        return round(self.state.step / self.batches.per_epoch, 3)

    def _log(self, **figures: float) -> None:
        place = {"step": self.state.step, "epoch": self._epochs(), "seconds": self._seconds()}
        self.state.log.append(
            {
                name: float(f"{value:.6g}") if isinstance(value, float) else value
                for name, value in (place | figures).items()
            }
        )

    def _info(self, validation_map: float | None = None) -> ModelInfo:
        provenance = Provenance(
            dataset=dataset_name(self.config.dataset),
            split=self.config.train_split,
            images=len(self.data.train),
            epochs=self._epochs(),
            recipe=asdict(self.recipe),
            validation_metric=self.data.metric,
            validation_map=validation_map,
        )
        return ModelInfo(self.config.model, self.config.classes, provenance)

    def _validate(self) -> float | None:
        """The averaged weights' mAP, or None where the validation images hold no object."""
        state, began = self.state, self._seconds()
        backend = TorchBackend(self.learner.average, self._info(), self.learner.device)
        found = detect_dataset(backend, self.validation)
        in_time = list(takewhile(lambda _: self._seconds() < self._deadline() - 1, found))
        state.validated_step, state.validation_seconds = state.step, self._seconds() - began
        done = self.validation.subset(range(len(in_time)))
        score = score_results(done, in_time, self.data.metric).map
        if score is not None:
            self._log(validation_map=score)
            notice(f"Epoch {self._epochs():g}: validation mAP {score:.3f} ({self.data.metric})")
        return score

    def _save(self, validate: bool) -> None:
        state = self.state
        self._require(self.learner.is_finite())
        score = self._validate() if validate else None
        save_model(self.learner.average, self._info(score), self.run.last_file)
        if state.best_map is None or (score is not None and score >= state.best_map):
            state.best_map, state.best_step = score, state.step
            save_model(self.learner.average, self._info(score), self.run.best_file)
        state.seconds = self._seconds()
        with replacing(self.run.metrics_file) as scratch:
            scratch.write_bytes(msgspec.json.Encoder().encode_lines(state.log))
        with replacing(self.run.checkpoint_file) as scratch:
            buffer = io.BytesIO()  # So that a full disk raises OSError, not torch's own error.
            torch.save({"state": asdict(state), "learner": self.learner.state_dict()}, buffer)
            scratch.write_bytes(buffer.getbuffer())

    def _restore(self) -> State:
        try:
            saved = torch.load(self.run.checkpoint_file, "cpu", weights_only=True)
            self.learner.load_state_dict(saved["learner"])
            return State(**saved["state"])
        except (RuntimeError, KeyError, EOFError, pickle.UnpicklingError):
            raise FrcnnError(f"{self.run.checkpoint_file} is damaged.") from None

    def _result(self) -> RunResult:
        return RunResult(
            epochs=self._epochs(),
            minutes=round(self._seconds() / 60, 2),
            validation_metric=self.data.metric,
            validation_map=self.state.best_map,
            best_epoch=round(self.state.best_step / self.batches.per_epoch, 3),
        )
