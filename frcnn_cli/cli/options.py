"""Options that several commands share."""

from typing import Annotated

import typer

Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON Lines to stdout, and nothing else.")]

MODEL_FORMS = "A model's name, a run folder, or a .safetensors or .onnx file."
TrainedModel = Annotated[
    str | None,
    typer.Option(help=MODEL_FORMS, show_default="the newest finished run, else the bundled model"),
]
