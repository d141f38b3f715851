"""Starting and resuming a run. Labels are checked before the wait for torch."""

import time
from pathlib import Path

from filelock import FileLock, Timeout

from frcnn_cli.console import counted, notice
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.inference.devices import dedicate_torch, resolve_device
from frcnn_cli.machine import reuse_freed_memory
from frcnn_cli.training.plan import Request, TrainingData, divide, plan_run
from frcnn_cli.training.run_folder import RunConfig, RunFolder


def start_run(dataset: str, request: Request, out: Path | None, device: str) -> RunFolder:
    started = time.monotonic()
    device = resolve_device(device)
    if out:
        RunFolder.require_free(out)
    config, data = plan_run(open_source(dataset), request, cuda=device != "cpu")
    run = RunFolder.create(out, config)
    try:
        _train(run, config, data, device, started)
    except UsageError:
        # A wrong backbone name, say: the same --out must be free for the corrected call.
        run.config_file.unlink()
        run.lock_file.unlink(missing_ok=True)
        if not out:
            run.path.rmdir()
        raise
    return run


def resume_run(path: Path, device: str) -> RunFolder:
    started = time.monotonic()
    device, run = resolve_device(device), RunFolder(path)
    config = run.read_config()
    if run.result_file.exists():
        notice(f"{path} has finished already.")
        return run
    source = open_source(config.dataset)
    _train(run, config, divide(source, config, source.load(config.train_split)), device, started)
    return run


def _train(
    run: RunFolder, config: RunConfig, data: TrainingData, device: str, started: float
) -> None:
    notice(
        f"Run {run.path}: {config.model.backbone.name} on {device}, "
        f"{counted(len(config.classes), 'class')}, {counted(len(data.train), 'image')} to train "
        f"and {len(data.validation):,} to validate"
    )
    from frcnn_cli.training.loop import Trainer

    reuse_freed_memory()
    try:
        with FileLock(run.lock_file, blocking=False):
            for left_by_a_kill in run.path.glob(".*.partial"):
                left_by_a_kill.unlink()
            Trainer(run, config, data, dedicate_torch(device), started).train()
    except Timeout:
        raise FrcnnError(f"Another process is training {run.path}.") from None
    except (KeyboardInterrupt, OSError):
        notice(f"Stopped. Continue from the last checkpoint with: frcnn train --resume {run.path}")
        raise
