"""`train`: starting and resuming a run. Labels are checked before the wait for torch."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from filelock import FileLock, Timeout

from frcnn_cli.arguments import SELECTIVE_SEARCH, SIDES, Numbers, parse_numbers, proposals_file
from frcnn_cli.console import counted, notice
from frcnn_cli.devices import resolve_device, torch_device
from frcnn_cli.distributed import ProcessGroup, run_distributed
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import write_file
from frcnn_cli.models.config import Architecture, Schedule, SearchMode
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions, split_training_options
from frcnn_cli.precision import Precision
from frcnn_cli.training.run_folder import RunConfig, RunFolder
from frcnn_cli.training.setup.augmenting import AugmentationOptions, parse_scale
from frcnn_cli.training.setup.choices import Flip, Freeze
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.training.setup.plan import TrainingData
from frcnn_cli.workflows.keywords import (
    MOST_DEVICES,
    NameOrPath,
    as_list,
    as_typed,
    existing_path,
    require_count,
)
from frcnn_cli.workflows.run_setup import create_run, reopen_run, restore_data, way_to_train_on
from frcnn_cli.workflows.train_config import repeating, with_config_file

MOST_WORKERS = 64


@dataclass(frozen=True)
class TrainResult:
    """A finished run. It serves as a path, so it can be given as `model` or `init`."""

    path: Path
    epochs: float
    minutes: float
    validation_metric: str
    validation_map: float | None
    """None where nothing was left to validate on."""
    best_epoch: float
    validation_mask_map: float | None = None
    """COCO's mask AP, where the model has masks and the validation images have too."""

    def __fspath__(self) -> str:
        return os.fspath(self.path)


@with_config_file
def train(
    dataset: NameOrPath | Iterable[NameOrPath] | None = None,
    *,
    config: NameOrPath | None = None,
    images: NameOrPath | None = None,
    arch: Architecture | None = None,
    preset: str | None = None,
    backbone: str | None = None,
    pretrained: bool = True,
    init: NameOrPath | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch: int | None = None,
    lr: float | None = None,
    flip: Flip | None = None,
    rotation: float | None = None,
    scale: Numbers | None = None,
    colour: float | None = None,
    mosaic: float | None = None,
    freeze: Freeze | None = None,
    tile: bool | None = None,
    precision: Precision = "auto",
    seed: int = 0,
    out: NameOrPath | None = None,
    resume: NameOrPath | None = None,
    device: str = "auto",
    devices: int = 1,
    workers: int | None = None,
    schedule: Schedule = "joint",
    shared: bool = True,
    lambda_: float | None = None,
    scales: Numbers | None = None,
    proposals: NameOrPath = SELECTIVE_SEARCH,
    mode: SearchMode | None = None,
    proposal_count: int | None = None,
    box_regression: bool = True,
    **model: Unpack[CheckpointOptions],
) -> TrainResult | None:
    """Train a detector, as `frcnn train` does. Each keyword is one of that command's options.

    `dataset` is a set's name, a path, or a list of those. `config` is a YAML file, which gives the
    keywords that the call leaves out. `model` takes `size`, `anchor_sizes` and `anchor_ratios`,
    and with a torchvision file as `init`, what that file cannot tell. The result is None only
    under `torchrun`, in processes other than the main one.
    """
    dataset = datasets = as_list("--dataset", dataset)
    keywords, began = dict(locals()) | model, time.time()
    hints, design = split_training_options(init, **model)
    listed = proposals_file(as_typed(proposals), SELECTIVE_SEARCH)
    options = TrainingOptions(
        arch=arch,
        preset=preset,
        backbone=backbone,
        pretrained=pretrained,
        init=None if init is None else as_typed(init),
        hints=hints,
        size=(design.short_side, design.long_side),
        epochs=epochs,
        minutes=minutes,
        batch_size=batch,
        learning_rate=lr,
        flip=flip,
        augmentation=AugmentationOptions(rotation, parse_scale(scale), colour, mosaic),
        freeze=freeze,
        tile=tile,
        precision=precision,
        seed=seed,
        schedule=schedule,
        shared=shared,
        anchor_sizes=design.anchor_sizes or (),
        anchor_ratios=design.anchor_ratios or (),
        balance=lambda_,
        scales=tuple(map(int, parse_numbers("--scales", scales, SIDES[0], SIDES[-1]))),
        proposals_file=str(listed) if listed else None,
        overrides=Overrides(
            proposal_count=proposal_count, mode=mode, box_regression=box_regression
        ),
    )
    images = existing_path("--images", images)
    require_count("--devices", devices, MOST_DEVICES)
    if workers is not None and workers not in range(MOST_WORKERS + 1):
        raise UsageError(f"--workers takes a whole number from 0 to {MOST_WORKERS}.")
    workers = None if workers is None else int(workers)
    if resume is not None:
        run = RunFolder(Path(resume).expanduser())
        if epochs or minutes:
            way = way_to_train_on(run, run.read_config(), epochs, minutes)
            raise UsageError(f"--resume keeps the run's length, which its rate is fitted to. {way}")
        if out or options != TrainingOptions():
            raise UsageError(
                "--resume keeps the run's own settings, apart from its devices and its "
                f"dataset's place. To change others, start a new run with --init {run.path}"
            )
        job = partial(_resume, run.path, datasets, images, began, workers)
    elif datasets:
        job = partial(
            _start,
            datasets,
            images,
            options,
            repeating(train, keywords),
            None if out is None else Path(out).expanduser(),
            began,
            workers,
        )
    else:
        raise UsageError("Give --dataset, or --resume with a run folder.")
    return run_distributed(job, device, devices)


def _start(
    datasets: list[str],
    images: Path | None,
    options: TrainingOptions,
    options_file: bytes,
    out: Path | None,
    began: float,
    workers: int | None,
    group: ProcessGroup,
) -> TrainResult | None:
    """`began` is when, by `time.time`, the user's minutes started to count."""
    cuda = resolve_device(group.device).startswith("cuda")
    loaded: list[TrainingData] = []  # The main process's; the others load their own.

    def create() -> tuple[RunFolder, RunConfig]:
        run, config, data = create_run(datasets, images, options, out, cuda, group.size)
        write_file(run.options_file, options_file)
        loaded.append(data)
        return run, config

    run, config = group.on_main(create)
    try:
        _train(run, config, loaded[0] if loaded else restore_data(config), began, workers, group)
    except UsageError:
        # A wrong backbone name, say: the same --out must be free for the corrected call.
        if group.is_main:
            run.discard(folder_too=out is None)
        raise
    return _result_of(run) if group.is_main else None


def _resume(
    path: Path,
    datasets: list[str],
    images: Path | None,
    began: float,
    workers: int | None,
    group: ProcessGroup,
) -> TrainResult | None:
    run = RunFolder(path)
    config = group.on_main(run.read_config)
    if group.on_main(run.result_file.exists):
        notice(f"{path} has finished already. {way_to_train_on(run, config, None, None)}")
    else:
        _train(
            run, *reopen_run(run, config, datasets, images, group.is_main), began, workers, group
        )
    return _result_of(run) if group.is_main else None


def _result_of(run: RunFolder) -> TrainResult:
    result = run.read_result()
    return TrainResult(
        run.path,
        result.epochs,
        result.minutes,
        result.validation_metric,
        result.validation_map,
        result.best_epoch,
        result.validation_mask_map,
    )


def _train(
    run: RunFolder,
    config: RunConfig,
    data: TrainingData,
    began: float,
    workers: int | None,
    group: ProcessGroup,
) -> None:
    device = resolve_device(group.device)
    if config.recipe.batch_size % group.size:
        raise UsageError(f"A batch of {config.recipe.batch_size} cannot be shared by {group.size}.")
    notice(
        f"Run {run.path}: {config.model.arch} from "
        f"{config.init_name or config.model.backbone.name} at "
        f"{config.model.input.short_side} pixels on {device}, "
        f"{counted(len(config.classes), 'class')}, {counted(len(data.train), 'image')} to train "
        f"and {len(data.validation):,} to validate"
    )
    started = time.monotonic() - (time.time() - began)
    from frcnn_cli.training.trainer import Trainer

    with _alone_in(run) if group.is_main else nullcontext():
        Trainer(run, config, data, torch_device(device), group, started, workers).train()
    if config.validates_on_seen:
        notice(f"The validation scores are too high: {config.init_name} trained on those images.")


@contextmanager
def _alone_in(run: RunFolder) -> Iterator[None]:
    try:
        with FileLock(run.lock_file, blocking=False):
            for left_by_a_kill in run.path.glob(".*.partial"):
                left_by_a_kill.unlink()
            yield
    except Timeout:
        raise FrcnnError(f"Another process is training {run.path}.") from None
    except (KeyboardInterrupt, OSError):
        notice(f"Stopped. Continue from the last checkpoint with: frcnn train --resume {run.path}")
        raise
