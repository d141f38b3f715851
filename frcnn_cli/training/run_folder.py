"""What a training run keeps on disk. Imports no torch."""

from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from frcnn_cli.data.sources import dataset_name
from frcnn_cli.errors import UsageError
from frcnn_cli.files import RUNS, write_file
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.info import ModelInfo, Provenance, decode_versioned
from frcnn_cli.models.io.migrations import Json, migrate_config
from frcnn_cli.models.io.zoo import BEST_WEIGHTS, CheckpointHints
from frcnn_cli.training.recipe import Recipe

FORMAT_VERSION = 4


@dataclass(frozen=True)
class RunConfig:
    dataset: str
    train_split: str
    validation_split: str | None
    held_out: tuple[str, ...]
    """The images of `train_split` that validate instead, where there is no validation split."""
    classes: tuple[str, ...]
    model: ModelConfig
    recipe: Recipe
    pretrained: bool = True
    init: str | None = None
    """The name or absolute path of the detector whose weights the run starts from."""
    init_hints: CheckpointHints | None = None
    proposals_file: str | None = None
    """An absolute path, where the run does not use selective search."""
    format_version: int = FORMAT_VERSION

    @property
    def init_name(self) -> str | None:
        return Path(self.init).name if self.init else None

    def model_info(
        self, model: ModelConfig, images: int, epochs: float, metric: str, score: float | None
    ) -> ModelInfo:
        """What a model file saved by this run says about itself."""
        provenance = Provenance(
            dataset=dataset_name(self.dataset),
            split=self.train_split,
            images=images,
            epochs=epochs,
            recipe=asdict(self.recipe),
            validation_metric=metric,
            validation_map=score,
            init=self.init_name,
        )
        return ModelInfo(model, self.classes, provenance)


@dataclass(frozen=True)
class RunResult:
    epochs: float
    minutes: float
    validation_metric: str
    validation_map: float | None
    best_epoch: float
    format_version: int = FORMAT_VERSION


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.json"
        self.metrics_file = path / "metrics.jsonl"
        self.checkpoint_file = path / "checkpoint.pt"
        self.best_file = path / BEST_WEIGHTS
        self.last_file = path / "last.safetensors"
        self.lock_file = path / ".lock"
        self.result_file = path / "result.json"
        """Written last: its presence marks the run as finished."""

    def step_file(self, number: int) -> Path:
        """The weights after one of alternating training's steps, counted from 1."""
        return self.path / f"step-{number}.safetensors"

    @staticmethod
    def require_free(path: Path) -> None:
        if RunFolder(path).is_run():
            raise UsageError(f"{path} holds a run. Continue it with: frcnn train --resume {path}")
        if path.exists() and (path.is_file() or any(path.glob("[!.]*"))):
            raise UsageError(f"{path} is not an empty folder. Choose another --out.")

    @staticmethod
    def newest_finished() -> "RunFolder | None":
        runs = [RunFolder(path.parent) for path in RUNS.glob(f"**/{BEST_WEIGHTS}")]
        finished = [run for run in runs if run.result_file.exists()]
        return max(finished, key=lambda run: run.result_file.stat().st_mtime_ns, default=None)

    def discard(self, folder_too: bool) -> None:
        """Undo the start of a run that took no step."""
        for path in (self.config_file, self.lock_file):
            path.unlink(missing_ok=True)
        if folder_too:
            self.path.rmdir()

    def is_run(self) -> bool:
        return self.config_file.is_file() and b'"train_split"' in self.config_file.read_bytes()

    def read_config(self) -> RunConfig:
        if not self.is_run():
            raise UsageError(f"{self.path} is not a training run: it has no config.json of ours.")
        text = self.config_file.read_bytes()
        return decode_versioned(text, RunConfig, FORMAT_VERSION, self.config_file, _migrate)

    def read_result(self) -> RunResult:
        text = self.result_file.read_bytes()
        return decode_versioned(text, RunResult, FORMAT_VERSION, self.result_file)


def _migrate(run: Json, version: int) -> Json:
    return run | {"model": migrate_config(run["model"], version)}


def write_json(path: Path, value: object) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")
