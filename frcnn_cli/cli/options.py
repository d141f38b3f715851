"""Options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frcnn_cli.cli import completion
from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import SearchMode

if TYPE_CHECKING:
    from frcnn_cli.models.zoo import CheckpointHints

SIDES = range(32, 8193)
MOST_LISTED = 30
SELECTIVE_SEARCH = "selective-search"

Device = Annotated[
    str, typer.Option(help="auto, cpu, cuda or cuda:N.", autocompletion=completion.devices)
]
Devices = Annotated[int, typer.Option(min=1, max=64, help="Processes to use, one for each GPU.")]
Engine = Annotated[
    str, typer.Option(help="auto, torch, onnx or cuda-graphs.", autocompletion=completion.engines)
]
Json = Annotated[bool, typer.Option("--json", help="Write JSON Lines to stdout, and nothing else.")]
ResultFolder = Annotated[
    Path | None,
    typer.Option(
        file_okay=False, help="The folder for results.", show_default="a new one in runs/"
    ),
]
NoImages = Annotated[bool, typer.Option("--no-images", help="Draw no pictures.")]
MaxMegapixels = Annotated[
    float | None, typer.Option(min=0, help="Refuse larger images.", show_default="150")
]

EXPERIMENTS = "The papers' experiments"


def experiment(*names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=EXPERIMENTS, **settings)


Svd = Annotated[bool, experiment("--svd", help="Compress the fc layers by truncated SVD.")]
SvdRanks = Annotated[str | None, experiment(help="A rank for each, as in 1024,256. Implies --svd.")]
ProposalCount = Annotated[int | None, experiment(help="Proposals to score in each image.")]
Mode = Annotated[SearchMode | None, experiment(help="Selective search's strategy.")]
BoxRegression = Annotated[bool, experiment(help="Refine each region's box.")]

_MODEL = "A name from `frcnn models`, a run folder, or a .safetensors, .onnx or .pth file."
Model = Annotated[
    str | None,
    typer.Option(help=_MODEL, autocompletion=completion.models, show_default="the bundled model"),
]
TrainedModel = Annotated[
    str | None,
    typer.Option(
        help=_MODEL,
        autocompletion=completion.models,
        show_default="the newest finished run, else the bundled model",
    ),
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


def parse_numbers(option: str, text: str | None, least: float, most: float) -> tuple[float, ...]:
    """A comma-separated list, empty where the option was not given."""
    if text is None:
        return ()
    parts = [re.fullmatch(r"\d*\.?\d+", part.strip()) for part in text.strip(", ").split(",")]
    if len(parts) > MOST_LISTED or not all(
        part and least <= float(part[0]) <= most for part in parts
    ):
        raise UsageError(
            f"{option} takes up to {MOST_LISTED} numbers from {least:g} to {most:g}, as in a,b."
        )
    return tuple(float(part[0]) for part in parts if part)


def proposals_file(typed: str | None, *names: str) -> Path | None:
    """The absolute path that `--proposals` gives, unless it gives one of `names`."""
    if typed is None or typed in names:
        return None
    if not (path := Path(typed).expanduser()).exists():
        raise UsageError(f"--proposals takes {', '.join(names)} or a path, and '{typed}' is none.")
    return path.resolve()


def svd_ranks(svd: bool, ranks: str | None) -> tuple[int, ...] | None:
    return tuple(map(int, parse_numbers("--svd-ranks", ranks, 1, 2**16))) if svd or ranks else None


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
    from frcnn_cli.models.zoo import CheckpointHints

    names = None
    if class_names is not None and os.path.isfile(class_names):
        names = tuple(line for _, line in read_lines(Path(class_names)))
    elif class_names is not None:
        names = tuple(comma_list(class_names))
    return CheckpointHints(names, *parse_size(size), norm_eps)
