"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from frcnn_cli import precision
from frcnn_cli.cli import completion
from frcnn_cli.models.config import SearchMode

Datasets = Annotated[
    list[str] | None,
    typer.Option(
        "--dataset",
        help=(
            "voc2007, voc2012, voc0712, coco2017, or a path to your own labels. Repeat it to "
            "join sets."
        ),
        autocompletion=completion.datasets,
    ),
]
Images = Annotated[Path | None, typer.Option(help="The images' folder, if apart from the labels.")]
Device = Annotated[
    str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.", autocompletion=completion.devices)
]
Devices = Annotated[int, typer.Option(min=1, max=64, help="Processes to use, one for each GPU.")]
Engine = Annotated[
    str,
    typer.Option(
        help="auto, torch, onnx, openvino or cuda-graphs.", autocompletion=completion.engines
    ),
]
Precision = Annotated[
    precision.Precision,
    typer.Option(help="half is float16 on a GPU, and bfloat16 on the CPU."),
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
