"""Writing a run's model files, and the checkpoint from which it resumes."""

import io
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import write_file
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.io.model_file import save_model
from frcnn_cli.training.checkpoint_migration import migrate_checkpoint
from frcnn_cli.training.run_folder import FORMAT_VERSION, RunConfig, RunFolder, Scores
from frcnn_cli.training.setup.plan import TrainingData

CHECKPOINT_SECONDS = 180


class Stateful(Protocol):
    """A part of the trainer. The parts in one section of a checkpoint have no key in common."""

    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Checkpoint(NamedTuple):
    """The two sections of `checkpoint.pt`."""

    state: dict[str, Any]
    """Where the run stands: its step, clock, best score and log."""
    learner: dict[str, Any]
    """The weights, their EMA, and the optimiser's state."""


class Checkpointer:
    """Of a process group, only the main process saves and loads. All restore what it loaded."""

    def __init__(self, run: RunFolder, config: RunConfig, data: TrainingData) -> None:
        self._path, self._config, self._data = run.checkpoint_file, config, data

    def save_model(
        self, model: DetectionModel, path: Path, epochs: float, score: Scores | None = None
    ) -> None:
        images, metric = len(self._data.train), self._data.metric
        info = self._config.model_info(model.config, images, epochs, metric, score)
        save_model(model, info, path)

    def save(self, records: Iterable[Stateful], learners: Iterable[Stateful]) -> None:
        buffer = io.BytesIO()  # So that a full disk raises OSError, not torch's own error.
        sections = Checkpoint(_joined(records), _joined(learners))._asdict()
        torch.save(sections | {"format_version": FORMAT_VERSION}, buffer)
        write_file(self._path, buffer.getbuffer())

    def load(self) -> Checkpoint | None:
        if not self._path.exists():
            return None
        with self._naming_damage():
            stored = torch.load(self._path, "cpu", weights_only=True)
            saved = migrate_checkpoint(stored, self._config.model.arch)
            return Checkpoint(saved["state"], saved["learner"])

    def restore(self, parts: Iterable[Stateful], section: dict[str, Any]) -> None:
        with self._naming_damage():
            for part in parts:
                part.load_state_dict(section)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, KeyError, TypeError, ValueError, EOFError, pickle.UnpicklingError):
            raise FrcnnError(f"{self._path} is damaged, or belongs to another run.") from None


def _joined(parts: Iterable[Stateful]) -> dict[str, Any]:
    return {key: value for part in parts for key, value in part.state_dict().items()}
