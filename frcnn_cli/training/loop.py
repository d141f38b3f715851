"""The training loop: steps, reports, validation and checkpoints."""

import math
import sys
from collections.abc import Iterator
from dataclasses import asdict
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.console import notice
from frcnn_cli.data.sources import dataset_name
from frcnn_cli.distributed import Team
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.results import tabulate
from frcnn_cli.evaluation.scoring import detect_share, join_shares, score_table
from frcnn_cli.inference.torch_backend import TorchBackend
from frcnn_cli.machine import process_cores, usable_cores
from frcnn_cli.models.catalog import locate
from frcnn_cli.models.family import build
from frcnn_cli.models.info import ModelInfo, Provenance
from frcnn_cli.models.model_file import load_any, save_model
from frcnn_cli.models.network import Network
from frcnn_cli.models.transfer import reconfigure, transfer
from frcnn_cli.training.batches import Batch, Batches
from frcnn_cli.training.checkpoint import Checkpoint, State
from frcnn_cli.training.display import Display
from frcnn_cli.training.history import History
from frcnn_cli.training.learner import Learner
from frcnn_cli.training.pace import FINE_TUNING_ENDS, Pace
from frcnn_cli.training.plan import TrainingData
from frcnn_cli.training.region_features import RegionFeatures
from frcnn_cli.training.run_folder import RunConfig, RunFolder, RunResult, write_json
from frcnn_cli.training.stages import Stage, plan_stages, prepare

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
        team: Team,
        started: float,
    ) -> None:
        self.run, self.config, self.data, self.team = run, config, data, team
        self.recipe = recipe = config.recipe
        self.batches = Batches(
            data.train, config.model, recipe, team.rank, team.size, data.proposals
        )
        most = VALIDATION_IMAGES_PER_MINUTE * (recipe.minutes or math.inf)
        self.validation = data.validation.sample(math.ceil(min(most, MOST_VALIDATION_IMAGES)), 0)
        self.device, self.stages = device, plan_stages(config.model, recipe)
        self.fits_svms = config.model.head.scoring == "svm"

        saved = team.lead(lambda: Checkpoint.load(run.checkpoint_file))
        self.state = saved.state if saved else State()
        # The others receive the leader's weights when the learner joins them.
        self._begin_stage(self._first_model(team.leads and not saved))
        if saved:
            self.learner.load_state_dict(saved.learner)
        self.history = History(run, self.state.step)
        self.pace = Pace(
            recipe, self.state, self.batches.per_epoch, len(self.validation), started,
            FINE_TUNING_ENDS if self.fits_svms else 1,
        )  # fmt: skip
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
        self.learner = Learner(model, self.recipe, self.device, self.team.size > 1)

    def _next_stage(self) -> None:
        state, trained = self.state, self.learner.average
        state.progress, state.stage, state.stage_began = self.stage.end, state.stage + 1, state.step
        self.team.lead(
            lambda: save_model(trained, self._info(trained), self.run.step_file(state.stage))
        )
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
                agenda = self.team.lead(self._agenda)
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
            if not self.team.leads:
                return
            self.team = Team(self.team.device)
            self._fit_svms()
        self.team.lead(self._finish)

    def _fit_svms(self) -> None:
        from frcnn_cli.training.svm_stages import SvmStages

        assert self.data.proposals
        tuned, state = self.learner.average, self.state
        features = RegionFeatures(tuned, self.data.train, self.data.proposals)
        model = reconfigure(tuned, self.config.model, len(self.config.classes))
        SvmStages(model, features, self.recipe.seed, self.pace.is_before).fit()
        state.best_map, state.best_step = self._validate(model), state.step
        for path in (self.run.last_file, self.run.best_file):
            save_model(model, self._info(model, state.best_map), path)
        self.history.write(state.log)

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
        shares = self.team.gather(own)
        losses = {name: fmean(share[name] for share in shares) for name in own}
        self._require(all(map(math.isfinite, losses.values())))
        now = self.pace.seconds()
        speed = len(recent) * self.recipe.batch_size / (now - self._reported_at)
        self._reported_at = now
        epoch = math.ceil(self.state.step / self.batches.per_epoch)
        display.update(epoch, self.state.progress, losses, speed, self.pace.seconds_left())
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

    def _epochs(self, step: int | None = None) -> float:
        return round((step or self.state.step) / self.batches.per_epoch, 3)

    def _log(self, **figures: float) -> None:
        figures = {"epoch": self._epochs(), "seconds": self.pace.seconds(), **figures}
        rounded = {name: float(f"{value:.6g}") for name, value in figures.items()}
        self.state.log.append({"step": self.state.step, **rounded})

    def _info(self, model: Network, validation_map: float | None = None) -> ModelInfo:
        provenance = Provenance(
            dataset=dataset_name(self.config.dataset),
            split=self.config.train_split,
            images=len(self.data.train),
            epochs=self._epochs(),
            recipe=asdict(self.recipe),
            validation_metric=self.data.metric,
            validation_map=validation_map,
            init=self.config.init_name,
        )
        return ModelInfo(model.config, self.config.classes, provenance)

    def _validate(self, model: Network) -> float | None:
        """The mAP, or None where the validation images hold no object."""
        state, began = self.state, self.pace.seconds()
        backend = TorchBackend(model, self._info(model), self.device)
        share = detect_share(backend, self.validation, self.team, self.data.proposals)
        in_time = takewhile(lambda _: self.pace.may_go_on_validating(), share)
        found = join_shares(list(in_time), self.team)
        state.validated_step, state.validation_seconds = state.step, self.pace.seconds() - began
        done = self.validation.subset(range(len(found)))
        score = score_table(done, tabulate(found, done.classes), self.data.metric).map
        if score is not None:
            self._log(validation_map=score)
            notice(f"Epoch {self._epochs():g}: validation mAP {score:.3f} ({self.data.metric})")
        return score

    def _save(self, validate: bool) -> None:
        self._require(all(self.team.gather(self.learner.is_finite())))
        score = self._validate(self.learner.average) if validate else None
        self.state.progress = self.team.lead(lambda: self._write(score))
        self._saved_at = self._reported_at = self.pace.seconds()

    def _write(self, score: float | None) -> float:
        """Save everything. Gives the progress, which is 1 if the run should stop early."""
        state, run, model = self.state, self.run, self.learner.average
        state.validations_since_best += score is not None
        save_model(model, self._info(model, score), run.last_file)
        if state.best_map is None or (score is not None and score >= state.best_map):
            state.best_map, state.best_step, state.validations_since_best = score, state.step, 0
            save_model(model, self._info(model, score), run.best_file)
        out_of_patience = state.validations_since_best >= (self.recipe.patience or math.inf)
        if out_of_patience and state.step >= 2 * state.best_step:
            notice(f"Stopping early: no gain since epoch {self._epochs(state.best_step):g}.")
            state.progress = 1.0
        self.history.write(state.log)
        state.seconds = self.pace.seconds()
        Checkpoint(state, self.learner.state_dict()).save(run.checkpoint_file)
        return state.progress

    def _finish(self) -> None:
        self.history.finish(self.state.log)
        result = RunResult(
            epochs=self._epochs(),
            minutes=round(self.pace.seconds() / 60, 2),
            validation_metric=self.data.metric,
            validation_map=self.state.best_map,
            best_epoch=self._epochs(self.state.best_step),
        )
        write_json(self.run.result_file, result)
