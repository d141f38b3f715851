"""`frcnn export`."""

from pathlib import Path
from typing import Annotated

import typer

from frcnn_cli.cli.options import TrainedModel
from frcnn_cli.console import notice, printable
from frcnn_cli.errors import UsageError


def export(
    onnx: Annotated[bool, typer.Option("--onnx", help="Write ONNX, the one format.")] = False,
    model: TrainedModel = None,
    out: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="The file.", show_default="runs/export-N/model.onnx"),
    ] = None,
) -> None:
    """Write a model as one graph, for any batch and image size.

    Example: frcnn export --onnx --out detector.onnx
    """
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.training.lookup import chosen_or_newest

    if not onnx:
        raise UsageError("Name the format: frcnn export --onnx")
    if out and out.suffix.lower() != ".onnx":
        raise UsageError(f"--out must end in .onnx, which {out} does not.")
    files = chosen_or_newest(model)
    if not files.weights:
        raise UsageError(f"{files.name} is an ONNX graph already.")

    from frcnn_cli.inference.export import export_onnx
    from frcnn_cli.models.model_file import load_model

    network, info = load_model(files.weights)
    notice("Exporting, which takes about half a minute")
    path = out or new_run_folder("export") / "model.onnx"
    agreement = export_onnx(network, info, path)
    notice(f"ONNX Runtime gives {agreement.matched} of torch's {agreement.total} test detections.")
    print(printable(path))
