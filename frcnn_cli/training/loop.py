"""The training loop: its steps and stages, and what falls due after each."""

import math
import sys
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.console import notice
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError
from frcnn_cli.machine import process_cores, usable_cores
from frcnn_cli.models.family import build
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.model_file import load_any
from frcnn_cli.models.network import Network
from frcnn_cli.models.transfer import reconfigure, transfer
from frcnn_cli.models.zoo import locate
from frcnn_cli.training.batches import Batch, Batches
from frcnn_cli.training.checkpoint import Checkpoint, State
from frcnn_cli.training.display import Display
from frcnn_cli.training.keeper import Keeper
from frcnn_cli.training.learner import Learner
from frcnn_cli.training.pace import FINE_TUNING_ENDS, Pace
from frcnn_cli.training.run_folder import RunConfig, RunFolder
from frcnn_cli.training.setup.plan import TrainingData
from frcnn_cli.training.stages import Stage, plan_stages, prepare
from frcnn_cli.training.svm.region_features import RegionFeatures

CHECKPOINT_SECONDS = 180
REPORT_SECONDS = 2
MOST_VALIDATION_IMAGES = 500
VALIDATION_IMAGES_PER_MINUTE = 40


class _Agenda(NamedTuple):
    """What follows a step. The leader decides, since every process has its own clock."""

    progress: float
    report: bool
    save: bool
    validate: bool


class Trainer:
    def __init__(
        self,
        run: RunFolder,
        config: RunConfig,
        data: TrainingData,
        device: torch.device,
        group: ProcessGroup,
        started: float,
    ) -> None:
        self.run, self.config, self.data, self.group = run, config, data, group
        self.recipe = recipe = config.recipe
        self.batches = Batches(
            data.train, config.model, recipe, group.rank, group.size, data.proposals
        )
        most = VALIDATION_IMAGES_PER_MINUTE * (recipe.minutes or math.inf)
        validation = data.validation.sample(math.ceil(min(most, MOST_VALIDATION_IMAGES)), 0)
        self.device, self.stages = device, plan_stages(config.model, recipe)
        self.fits_svms = config.model.head.scoring == "svm"

        saved = group.on_main(lambda: Checkpoint.load(run.checkpoint_file))
        self.state = saved.state if saved else State()
        # The others receive the leader's weights when the learner joins them.
        self._begin_stage(self._first_model(group.is_main and not saved))
        if saved:
            self.learner.load_state_dict(saved.learner)
        self.pace = Pace(
            recipe, self.state, self.batches.per_epoch, len(validation), started,
            FINE_TUNING_ENDS if self.fits_svms else 1,
        )  # fmt: skip
        self.keeper = Keeper(
            run, config, data, validation, self.state, self.pace, self.batches.per_epoch
        )
        self._saved_at = self._reported_at = self._stepped_at = self.pace.seconds()

    @property
    def stage(self) -> Stage:
        return self.stages[self.state.stage]

    def _first_model(self, with_weights: bool) -> Network:
        torch.manual_seed(self.recipe.seed)
        config, design = self.config, self.stage.model
        if with_weights and config.init:
            source, known = load_any(locate(config.init, config.init_hints))
            return transfer(source, known.classes, ModelInfo(design, config.classes))
        return build(design, len(config.classes), with_weights and config.pretrained)

    def _begin_stage(self, model: Network) -> None:
        if self.stage.title:
            notice(self.stage.title)
        model = prepare(model, self.stage, self.recipe)
        width = self.batches.teacher.width if self.batches.teacher else 0
        self.learner = Learner(model, self.recipe, self.device, self.group.size > 1, width)

    def _next_stage(self) -> None:
        state, trained = self.state, self.learner.average
        state.progress, state.stage, state.stage_began = self.stage.end, state.stage + 1, state.step
        self.group.on_main(lambda: self.keeper.save(trained, self.run.step_file(state.stage)))
        self._begin_stage(reconfigure(trained, self.stage.model, len(self.config.classes)))

    def train(self) -> None:
        state = self.state
        recent: list[dict[str, Tensor]] = []
        with Display() as display:
            for batch in self._loader():
                torch.manual_seed(self.recipe.seed * 2**32 + state.step)  # For dropout.
                done = state.step - state.stage_began, self.stage.share_done(state.progress)
                recent.append(self.learner.step(batch, *done))
                state.step += 1
                agenda = self.group.on_main(self._agenda)
                state.progress = agenda.progress
                if agenda.report:
                    self._report(recent, display)
                    recent = []
                if self.stage.end <= state.progress and self.stage.end < 1:
                    self._next_stage()
                if agenda.save:
                    self._save(agenda.validate)
                if state.progress >= 1:
                    break
                self._stepped_at = self.pace.seconds()
        if self.fits_svms:
            # The leader does the rest alone, and may take longer than the others could wait.
            if not self.group.is_main:
                return
            self.group = ProcessGroup(self.group.device)
            self._fit_svms()
        self.group.on_main(self.keeper.finish)

    def _fit_svms(self) -> None:
        from frcnn_cli.training.svm.stages import SvmStages

        assert self.data.proposals
        tuned = self.learner.average
        features = RegionFeatures(tuned, self.data.train, self.data.proposals)
        model = reconfigure(tuned, self.config.model, len(self.config.classes))
        SvmStages(model, features, self.recipe, self.pace.is_before).fit()
        self.keeper.keep(model, self.keeper.validate(model, self.device, self.group))

    def _loader(self) -> Iterator[Batch]:
        if self.state.progress >= 1:
            return
        cuda = self.device.type == "cuda"
        # On the CPU, a loader process pays only where it does not take a core from the model.
        workers = min(12, process_cores() - 1 if cuda else usable_cores() // 6)
        steps = range(self.state.step, sys.maxsize)
        for batch in torch.utils.data.DataLoader(
            self.batches, batch_size=None, sampler=steps, num_workers=workers, pin_memory=cuda
        ):
            if isinstance(batch, FrcnnError):
                raise batch
            yield batch

    def _agenda(self) -> _Agenda:
        now = self.pace.seconds()
        progress = self.pace.progress_after(now - self._stepped_at)
        epoch_over = self.state.step % self.batches.per_epoch == 0
        stage_over = progress >= self.stage.end
        save = stage_over or epoch_over or now - self._saved_at >= CHECKPOINT_SECONDS
        is_whole = self.stage.end == 1 and not self.fits_svms
        validate = is_whole and (stage_over or (epoch_over and self.pace.validation_is_due()))
        return _Agenda(progress, save or now - self._reported_at >= REPORT_SECONDS, save, validate)

    def _report(self, recent: list[dict[str, Tensor]], display: Display) -> None:
        own = {
            name: torch.stack([step[name] for step in recent]).mean().item() for name in recent[0]
        }
        shares = self.group.gather(own)
        losses = {name: fmean(share[name] for share in shares) for name in own}
        self._require(all(map(math.isfinite, losses.values())))
        now = self.pace.seconds()
        speed = len(recent) * self.recipe.batch_size / (now - self._reported_at)
        self._reported_at = now
        epoch = math.ceil(self.state.step / self.batches.per_epoch)
        display.update(epoch, self.state.progress, losses, speed, self.pace.seconds_left())
        rate = max(group["lr"] for group in self.learner.optimizer.param_groups)
        self.keeper.log(**losses, images_per_second=speed, learning_rate=rate)

    def _require(self, finite: bool) -> None:
        if not finite:
            kept = (
                "The last good weights stand" if self.run.last_file.exists() else "None were saved"
            )
            raise FrcnnError(
                f"The loss diverged by step {self.state.step}. {kept} in {self.run.path}. "
                f"Start anew with a lower rate, such as --lr {self.recipe.learning_rate / 10:g}"
            )

    def _save(self, validate: bool) -> None:
        self._require(all(self.group.gather(self.learner.is_finite())))
        score = (
            self.keeper.validate(self.learner.average, self.device, self.group)
            if validate
            else None
        )
        self.state.progress = self.group.on_main(
            lambda: self.keeper.checkpoint(self.learner, score)
        )
        self._saved_at = self._reported_at = self.pace.seconds()
