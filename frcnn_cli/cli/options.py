"""Options that several commands share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from frcnn_cli import precision
from frcnn_cli.cli import completion
from frcnn_cli.models.config import SearchMode

HARDWARE = "Device and speed"
EXPERIMENTS = "The papers' experiments"


def section(title: str) -> Callable[..., Any]:
    """Like `typer.Option`, for the options that `--help` lists under `title`."""
    return partial(typer.Option, rich_help_panel=title)


hardware, experiment = section(HARDWARE), section(EXPERIMENTS)

Datasets = Annotated[
    list[str] | None,
    typer.Option(
        "--dataset",
        metavar="SET",
        help=(
            "voc2007, voc2012, voc0712, coco2017, or a path to your own labels. Repeat it to "
            "join sets."
        ),
        autocompletion=completion.datasets,
    ),
]
Images = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The images' folder, if apart from the labels.")
]
Device = Annotated[
    str,
    hardware(
        metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.", autocompletion=completion.devices
    ),
]
Devices = Annotated[int, hardware(min=1, max=64, help="Processes to use, one for each GPU.")]
Engine = Annotated[
    str,
    hardware(
        metavar="NAME",
        help="auto, torch, onnx, openvino or cuda-graphs.",
        autocompletion=completion.engines,
    ),
]
Precision = Annotated[
    precision.Precision,
    hardware(metavar="NAME", help="auto, float32, or half: float16 on a GPU, bfloat16 on the CPU."),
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
    float | None, hardware(min=0, help="Refuse larger images.", show_default="150")
]

Svd = Annotated[bool, experiment("--svd", help="Compress the fc layers by truncated SVD.")]
SvdRanks = Annotated[
    str | None, experiment(metavar="A,B", help="A rank for each, as in 1024,256. Implies --svd.")
]
ProposalCount = Annotated[int | None, experiment(help="Proposals to score in each image.")]
Mode = Annotated[SearchMode | None, experiment(help="Selective search's strategy.")]
BoxRegression = Annotated[bool, experiment(help="Refine each region's box.")]

MODEL_HELP = (
    "A run folder, a .safetensors, .onnx, .pth or .weights file, or a name. "
    "`frcnn models` lists the names, and when to take each."
)
model_option = partial(
    typer.Option, metavar="MODEL", help=MODEL_HELP, autocompletion=completion.models
)
Model = Annotated[str | None, model_option(show_default="the bundled model")]
TrainedModel = Annotated[
    str | None, model_option(show_default="the newest finished run, else the bundled model")
]
