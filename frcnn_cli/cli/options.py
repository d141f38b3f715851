"""Options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.errors import UsageError

if TYPE_CHECKING:
    from frcnn_cli.models.catalog import CheckpointHints

SIDES = range(32, 8193)

Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Devices = Annotated[int, typer.Option(min=1, max=64, help="Processes to use, one for each GPU.")]
Engine = Annotated[str, typer.Option(help="auto, torch, onnx or cuda-graphs.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON Lines to stdout, and nothing else.")]

_MODEL = "A name from `frcnn models`, a run folder, or a .safetensors, .onnx or .pth file."
Model = Annotated[str | None, typer.Option(help=_MODEL, show_default="the bundled model")]
TrainedModel = Annotated[
    str | None,
    typer.Option(help=_MODEL, show_default="the newest finished run, else the bundled model"),
]

_PANEL = "What a torchvision .pth cannot tell"
ClassNames = Annotated[
    str | None,
    typer.Option(help="Its classes: a,b,c or a file with one a line.", rich_help_panel=_PANEL),
]
Size = Annotated[
    str | None,
    typer.Option(help="Its min_size, or min_size,max_size.", rich_help_panel=_PANEL),
]
NormEps = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Its backbone's norm epsilon.", rich_help_panel=_PANEL),
]


def comma_list(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise UsageError(f"'{text}' names no class.")
    return names


def parse_size(text: str | None) -> tuple[int | None, int | None]:
    if text is None:
        return None, None
    sides = re.fullmatch(r"\s*(\d{1,5})(?:\s*[,x]\s*(\d{1,5}))?\s*", text)
    numbers = sorted(int(side) for side in sides.groups() if side) if sides else [0]
    if not all(side in SIDES for side in numbers):
        raise UsageError(
            f"--size takes SHORT or SHORT,LONG, from {SIDES[0]} to {SIDES[-1]} pixels."
        )
    return numbers[0], numbers[1] if numbers[1:] else None


def checkpoint_hints(
    class_names: str | None, size: str | None, norm_eps: float | None
) -> "CheckpointHints":
    from frcnn_cli.data.text import read_lines
    from frcnn_cli.models.catalog import CheckpointHints

    names = None
    if class_names is not None and os.path.isfile(class_names):
        names = tuple(line for _, line in read_lines(Path(class_names)))
    elif class_names is not None:
        names = tuple(comma_list(class_names))
    return CheckpointHints(names, *parse_size(size), norm_eps)
