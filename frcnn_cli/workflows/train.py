"""Starting and resuming a run. Labels are checked before the wait for torch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from frcnn_cli.console import counted, notice
from frcnn_cli.data.sources import open_source
from frcnn_cli.devices import resolve_device, torch_device
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.training.run_folder import RunConfig, RunFolder, write_json
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.training.setup.plan import TrainingData, divide, plan_run
from frcnn_cli.workflows.lookup import info_of


def start_run(
    dataset: str, options: TrainingOptions, out: Path | None, began: float, group: ProcessGroup
) -> RunFolder:
    """`began` is when, by `time.time`, the user's minutes started to count."""
    cuda = resolve_device(group.device) != "cpu"
    loaded: list[TrainingData] = []  # The leader's; the others load their own.

    def create() -> tuple[RunFolder, RunConfig]:
        run, config, data = _create(dataset, options, out, cuda, group.size)
        loaded.append(data)
        return run, config

    run, config = group.on_main(create)
    try:
        _train(run, config, loaded[0] if loaded else _load_data(config), began, group)
    except UsageError:
        # A wrong backbone name, say: the same --out must be free for the corrected call.
        if group.is_main:
            run.discard(folder_too=out is None)
        raise
    return run


def resume_run(path: Path, began: float, group: ProcessGroup) -> RunFolder:
    run = RunFolder(path)
    config = group.on_main(run.read_config)
    if group.on_main(run.result_file.exists):
        notice(f"{path} has finished already.")
    else:
        _train(run, config, _load_data(config), began, group)
    return run


def _create(
    dataset: str, options: TrainingOptions, out: Path | None, cuda: bool, processes: int
) -> tuple[RunFolder, RunConfig, TrainingData]:
    if out:
        RunFolder.require_free(out)
    source = open_source(dataset)
    notice(f"Dataset: {source.locator} ({source.format})")
    options = options.starting_from(source)
    initial = info_of(locate(options.init, options.hints).with_weights()) if options.init else None
    config, data = plan_run(source, options, initial, cuda, processes)
    run = RunFolder(out or new_run_folder("train"))
    write_json(run.config_file, config)
    return run, config, data


def _load_data(config: RunConfig) -> TrainingData:
    source = open_source(config.dataset)
    return divide(source, config, source.load(config.train_split))


def _train(
    run: RunFolder, config: RunConfig, data: TrainingData, began: float, group: ProcessGroup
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
        Trainer(run, config, data, torch_device(device), group, started).train()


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
