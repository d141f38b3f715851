"""What a training run keeps on disk. Imports no torch."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.sources import dataset_name
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import RUNS, write_file
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.info import ModelInfo, ObjectSizes, Provenance, Tiling, decode_versioned
from frcnn_cli.models.io.zoo import BEST_WEIGHTS, CheckpointHints
from frcnn_cli.training.migrations import migrate_run_config, migrate_run_result
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.stored_split import SplitByContent, SplitByName

FORMAT_VERSION = 5


class Scores(NamedTuple):
    """Of a validation."""

    boxes: float
    masks: float | None = None

    @property
    def merit(self) -> float:
        """What the best epoch is chosen by."""
        return self.boxes if self.masks is None else (self.boxes + self.masks) / 2


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """All that a run needs, resolved. The trainer only reads it."""

    datasets: tuple[str, ...]
    """Names or absolute paths."""
    images: str | None = None
    train_split: str
    held_out: tuple[str, ...]
    """For people: the ids of the training split's images that validate instead."""
    classes: tuple[str, ...]
    label_ids: dict[str, tuple[int | str, ...]] = field(default_factory=dict)
    model: ModelConfig
    recipe: Recipe
    pretrained: bool = True
    init: str | None = None
    """The name or absolute path of the detector whose weights the run starts from."""
    init_hints: CheckpointHints | None = None
    proposals_file: str | None = None
    """An absolute path, where the run does not use selective search."""
    format_version: int = FORMAT_VERSION
    split: SplitByContent | SplitByName
    seen: ImageRecord | None
    """What the run's models record of their own and their ancestors' images."""
    validates_on_seen: bool = False
    """The starting model has trained on the validation images, so its files state no score."""
    tile: Tiling | None = None
    object_sizes: ObjectSizes | None = None
    exclusive_classes: bool = False

    @property
    def init_name(self) -> str | None:
        return Path(self.init).name if self.init else None

    def model_info(
        self, model: ModelConfig, images: int, epochs: float, metric: str, score: Scores | None
    ) -> ModelInfo:
        """What a model file saved by this run says about itself."""
        score = None if self.validates_on_seen else score
        provenance = Provenance(
            dataset=" + ".join(map(dataset_name, self.datasets)),
            split=self.train_split,
            images=images,
            epochs=epochs,
            recipe=asdict(self.recipe),
            validation_metric=metric,
            validation_map=score.boxes if score else None,
            validation_mask_map=score.masks if score else None,
            init=self.init_name,
            seen=self.seen,
            object_sizes=self.object_sizes,
            exclusive_classes=self.exclusive_classes,
        )
        return ModelInfo(model, self.classes, provenance, self.label_ids, tile=self.tile)


@dataclass(frozen=True)
class RunResult:
    epochs: float
    minutes: float
    validation_metric: str
    validation_map: float | None
    best_epoch: float
    finished_at: float = field(default_factory=time.time)
    """In seconds since 1970. Unlike a file's time, it survives copying."""
    format_version: int = FORMAT_VERSION
    validation_mask_map: float | None = None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.json"
        self.options_file = path / "train.yaml"
        self.blocks_folder = path / ".blocks"
        """Large images, cut up for as long as the run needs them."""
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
        """Of a run and its copy, the one whose files are older."""
        finished = []
        for weights in RUNS.glob(f"**/{BEST_WEIGHTS}"):
            with suppress(FrcnnError, OSError):  # Unfinished, or no run of ours.
                run = RunFolder(weights.parent)
                finished.append(
                    (run.read_result().finished_at, -run.result_file.stat().st_ctime_ns, run.path)
                )
        return RunFolder(max(finished)[2]) if finished else None

    def discard(self, folder_too: bool) -> None:
        """Undo the start of a run that took no step."""
        for path in (self.config_file, self.options_file, self.lock_file):
            path.unlink(missing_ok=True)
        if folder_too:
            self.path.rmdir()

    def is_run(self) -> bool:
        return self.config_file.is_file() and b'"train_split"' in self.config_file.read_bytes()

    def read_config(self) -> RunConfig:
        if not self.is_run():
            raise UsageError(f"{self.path} is not a training run: it has no config.json of ours.")
        text = self.config_file.read_bytes()
        return decode_versioned(
            text, RunConfig, FORMAT_VERSION, self.config_file, migrate_run_config
        )

    def read_result(self) -> RunResult:
        text = self.result_file.read_bytes()
        return decode_versioned(
            text,
            RunResult,
            FORMAT_VERSION,
            self.result_file,
            partial(migrate_run_result, self.path),
        )


def write_json(path: Path, value: object) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")
