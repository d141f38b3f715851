"""The file from which a run resumes."""

import io
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import write_file


@dataclass
class State:
    """Where a run stands."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    validated_step: int = 0
    validation_seconds: float | None = None
    best_map: float | None = None
    best_step: int = 0
    validations_since_best: int = 0
    log: list[dict[str, Any]] = field(default_factory=list)
    stage: int = 0
    stage_began: int = 0
    """The step at which it did."""


class Checkpoint(NamedTuple):
    state: State
    learner: dict[str, Any]

    def save(self, path: Path) -> None:
        buffer = io.BytesIO()  # So that a full disk raises OSError, not torch's own error.
        torch.save({"state": asdict(self.state), "learner": self.learner}, buffer)
        write_file(path, buffer.getbuffer())

    @staticmethod
    def load(path: Path) -> "Checkpoint | None":
        if not path.exists():
            return None
        try:
            saved = torch.load(path, "cpu", weights_only=True)
            return Checkpoint(State(**saved["state"]), saved["learner"])
        except (RuntimeError, KeyError, EOFError, pickle.UnpicklingError):
            raise FrcnnError(f"{path} is damaged.") from None
