"""What a call of `detect` asks for, in three groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from frcnn_cli.arguments import require_choice
from frcnn_cli.errors import UsageError
from frcnn_cli.inference.counting import Line
from frcnn_cli.models.io.checkpoint_options import CheckpointHints
from frcnn_cli.output.drawing import check_line_width
from frcnn_cli.precision import Precision
from frcnn_cli.workflows.keywords import require_count


@dataclass(frozen=True)
class DetectorSettings:
    """The arguments of `Detector` that can change what it finds."""

    score: float
    classes: Sequence[str] | None
    masks: bool
    tile: bool | None
    size: tuple[int, ...] | None
    iou: float | None
    across_classes: bool | None
    device: str
    engine: str
    precision: Precision
    svd: bool | Sequence[int]
    proposal_count: int | None
    hints: CheckpointHints | None


@dataclass(frozen=True)
class VideoOptions:
    track: bool
    line: Line | None
    stride: int
    live: bool | None
    reconnect: float | None

    def __post_init__(self) -> None:
        require_count("--stride", self.stride)
        if not (self.reconnect or 0) >= 0:
            raise UsageError("--reconnect takes seconds, from 0 up.")


@dataclass(frozen=True)
class SaveOptions:
    """Where the results go, which files are written, and how the pictures look."""

    out: Path | None
    pictures: bool
    crops: bool
    label_format: str | None
    rank: bool
    skip_done: bool
    labels: bool
    line_width: int | None

    def __post_init__(self) -> None:
        if self.skip_done and not self.out:
            raise UsageError("--skip-done needs --out: the folder that holds the earlier results.")
        check_line_width(self.line_width)
        if self.label_format:
            from frcnn_cli.output.label_files import WRITERS

            require_choice("--format", self.label_format, WRITERS)
