"""The training loop. Its parts each keep their own state; it asks them what is due, and acts."""

import math
import shutil
from contextlib import closing
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.console import notice
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.transfer import reconfigure
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.checkpointer import CHECKPOINT_SECONDS, Checkpointer, Stateful
from frcnn_cli.training.collate import Batch
from frcnn_cli.training.display import Display
from frcnn_cli.training.early_stopping import EarlyStopping
from frcnn_cli.training.ema import ModelEma
from frcnn_cli.training.framing import Tiles
from frcnn_cli.training.history import History
from frcnn_cli.training.loader import load_batches
from frcnn_cli.training.loss_meter import LossMeter, Reading
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.run_folder import RunConfig, RunFolder, RunResult, write_json
from frcnn_cli.training.schedule import total_steps
from frcnn_cli.training.selection import BestWeights
from frcnn_cli.training.setup.plan import TrainingData
from frcnn_cli.training.stages import Position, Stage, initial_model, plan_stages, prepare
from frcnn_cli.training.time_budget import FINE_TUNING_ENDS, TimeBudget
from frcnn_cli.training.torch_state import borrowed_torch_state, seed_step, seed_weights
from frcnn_cli.training.validation import Validation, Validator

REPORT_SECONDS = 2


class _Agenda(NamedTuple):
    """What follows a step. The main process decides, since every process has its own clock."""

    progress: float
    report: bool
    checkpoint: bool
    validate: bool


class Trainer:
    """Trains `run` from its checkpoint, or else from the start. Every process of `group` has one.

    `started` is when, by `time.monotonic`, this process began to spend the run's time.
    `workers` is its count of loader processes, by default what the cores allow.
    """

    def __init__(
        self,
        run: RunFolder,
        config: RunConfig,
        data: TrainingData,
        device: torch.device,
        group: ProcessGroup,
        started: float,
        workers: int | None = None,
    ) -> None:
        self.run, self.config, self.data = run, config, data
        self.device, self.group, self.workers = device, group, workers
        self.recipe = recipe = config.recipe
        self.stages = plan_stages(config.model, recipe)
        self.fits_svms = config.model.scores_with_svms
        tiles = None
        if config.tile:
            tiles = Tiles(data.train, config.model.input, config.tile, run.blocks_folder)
        with borrowed_torch_state(device):  # Building a teacher draws random numbers.
            self.batches = Batches(
                data.train,
                config.model,
                recipe,
                group.rank,
                group.size,
                data.proposals,
                device,
                tiles,
            )
        self.total_steps = total_steps(recipe, self.batches.per_epoch)

        self.position = Position()
        self.budget = TimeBudget(recipe.minutes, started, FINE_TUNING_ENDS if self.fits_svms else 1)
        self.validator = Validator(config, data, device, self.budget)
        self.best = BestWeights(self.validator.rescore)
        self.early_stopping = EarlyStopping(recipe.patience)
        self.history = History(run, self.batches.per_epoch, self.budget)
        self.checkpointer = Checkpointer(run, config, data)
        self._records: list[Stateful] = [
            self.position, self.budget, self.validator, self.best, self.early_stopping, self.history
        ]  # fmt: skip

    @property
    def stage(self) -> Stage:
        return self.stages[self.position.stage]

    @property
    def epochs(self) -> float:
        return self.history.epochs(self.position.step)

    def train(self) -> None:
        with borrowed_torch_state(self.device), closing(self.history):
            self._start_or_resume()
            self._take_steps()
            if not self.fits_svms:
                self.group.on_main(self._finish)
            elif self.group.is_main:  # Alone, so that the others can free their GPUs.
                self._fit_svms()
                self._finish()
        shutil.rmtree(self.run.blocks_folder, ignore_errors=True)

    def _start_or_resume(self) -> None:
        saved = self.group.on_main(self.checkpointer.load)
        if saved:
            self.checkpointer.restore(self._records, saved.state)
        seed_weights(self.recipe.seed)
        # DDP sends the main process's weights to the others.
        self._begin_stage(initial_model(self.config, self.stage, self.group.is_main and not saved))
        if saved:
            self.checkpointer.restore([self.optimiser, self.ema], saved.learner)

    def _begin_stage(self, model: DetectionModel) -> None:
        if self.stage.title:
            notice(self.stage.title)
        model = prepare(model, self.stage, self.recipe.freeze).to(self.device)
        # The EMA copies the model's own layers, and then the weights that DDP has left it with.
        self.ema = ModelEma(model, self.recipe.average_over)
        width = self.batches.teacher.width if self.batches.teacher else 0
        self.optimiser = OptimiserStep(model, self.recipe, self.device, self.group.size > 1, width)
        self.ema.reset(model)

    def _next_stage(self) -> None:
        trained = self.ema.module
        self.position.leave(self.stage)
        path = self.run.step_file(self.position.stage)
        self.group.on_main(lambda: self.checkpointer.save_model(trained, path, self.epochs))
        self._begin_stage(reconfigure(trained, self.stage.model, len(self.config.classes)))

    def _take_steps(self) -> None:
        position, saved_at = self.position, self.budget.seconds()
        loader = load_batches(self.batches, position.step, self.device, self.workers)
        meter, stops_early = LossMeter(self.budget.seconds), self._should_stop_early()
        with Display() as display, closing(loader):
            while position.progress < 1 and not stops_early:
                began = self.budget.seconds()
                meter.add(self._step(next(loader)))
                agenda = self.group.on_main(partial(self._agenda, began, meter.since, saved_at))
                position.progress = agenda.progress
                if agenda.report:
                    self._report(meter.read(self.group), display)
                if self.stage.end <= position.progress and self.stage.end < 1:
                    self._next_stage()
                if agenda.checkpoint:
                    self._checkpoint(agenda.validate)
                    stops_early = self._should_stop_early()
                    saved_at = self.budget.seconds()
                    meter.restart()
        if stops_early:
            notice(f"Stopping early: no gain since epoch {self.history.epochs(self.best.step):g}.")

    def _step(self, batch: Batch) -> dict[str, Tensor]:
        position = self.position
        seed_step(self.recipe.seed, position.step, self.group.rank, self.device)
        step = position.step - position.stage_began
        losses = self.optimiser.step(batch, step, self.stage.share_done(position.progress))
        self.ema.update(step)
        position.step += 1
        return losses

    def _agenda(self, step_began: float, reported_at: float, saved_at: float) -> _Agenda:
        now, step = self.budget.seconds(), self.position.step
        self.budget.record_step(now - step_began)
        if self.total_steps:
            progress = step / self.total_steps
        else:
            progress = self.budget.progress_after(
                self.position.progress, now - step_began, self.validator.expected_seconds()
            )
        epoch_over, stage_over = step % self.batches.per_epoch == 0, progress >= self.stage.end
        checkpoint = stage_over or epoch_over or now - saved_at >= CHECKPOINT_SECONDS
        can_detect = self.stage.end == 1 and not self.fits_svms
        validate = can_detect and (stage_over or (epoch_over and self.validator.is_due(step)))
        report = checkpoint or now - reported_at >= REPORT_SECONDS
        return _Agenda(progress, report, checkpoint, validate)

    def _should_stop_early(self) -> bool:
        steps = self.validator.latest_step, self.best.step
        return self.group.on_main(lambda: self.early_stopping.should_stop(*steps))

    def _report(self, reading: Reading, display: Display) -> None:
        self._require_finite(all(map(math.isfinite, reading.losses.values())))
        step, speed = self.position.step, reading.steps_per_second * self.recipe.batch_size
        left = max(0, self.budget.seconds_left())
        if self.total_steps:
            left = (self.total_steps - step) * self.budget.seconds_per_step
        epoch = math.ceil(step / self.batches.per_epoch)
        display.update(epoch, self.position.progress, reading.losses, speed, left)
        rate = self.optimiser.learning_rate
        self.history.add(step, **reading.losses, images_per_second=speed, learning_rate=rate)

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            kept = (
                "The last good weights stand" if self.run.last_file.exists() else "None were saved"
            )
            raise FrcnnError(
                f"The loss diverged by step {self.position.step}. {kept} in {self.run.path}. "
                f"Start anew with a lower rate, such as --lr {self.recipe.learning_rate / 10:g}"
            )

    def _checkpoint(self, validate: bool) -> None:
        self._require_finite(all(self.group.gather(self.ema.is_finite())))
        model, step = self.ema.module, self.position.step
        validation = self.validator.validate(model, step, self.group) if validate else None

        def save() -> None:
            self._save_weights(model, validation)
            self.checkpointer.save(self._records, [self.optimiser, self.ema])

        self.group.on_main(save)

    def _save_weights(self, model: DetectionModel, validation: Validation | None) -> None:
        """Save `model` as the last, and as the best if it is."""
        is_best = self.best.offer(self.position.step, validation)
        score = validation.whole_scores if validation else None
        if validation:
            self.history.add_validation(self.position.step, validation, self.validator)
        if score is not None:
            self.early_stopping.record(is_best)
        self.checkpointer.save_model(model, self.run.last_file, self.epochs, score)
        if is_best:
            self.checkpointer.save_model(model, self.run.best_file, self.epochs, score)
        self.history.write()

    def _fit_svms(self) -> None:
        from frcnn_cli.training.svm.stages import fit_svms  # scikit-learn is slow to import.

        model = fit_svms(self.ema.module, self.config, self.data, self.budget)
        alone = ProcessGroup(self.group.device)
        self._save_weights(model, self.validator.validate(model, self.position.step, alone))

    def _finish(self) -> None:
        self.history.draw_charts()
        boxes, masks = self.best.scores or (None, None)
        result = RunResult(
            epochs=self.epochs,
            minutes=round(self.budget.seconds() / 60, 2),
            validation_metric=self.data.metric,
            validation_map=boxes,
            validation_mask_map=masks,
            best_epoch=self.history.epochs(self.best.step),
        )
        write_json(self.run.result_file, result)
