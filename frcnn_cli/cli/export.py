"""`frcnn export`."""

from pathlib import Path
from typing import Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import notice, printable
from frcnn_cli.errors import UsageError
from frcnn_cli.models.checkpoint_options import (
    CheckpointOptions,
    checkpoint_hints,
)


@with_checkpoint_options
def export(
    onnx: Annotated[bool, typer.Option("--onnx", help="Write ONNX, the one format.")] = False,
    model: options.TrainedModel = None,
    out: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="The file.", show_default="runs/export-N/model.onnx"),
    ] = None,
    half: Annotated[bool, typer.Option("--half", help="Layers in half precision.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="Heavy layers in 8 bits.")] = False,
    dataset: Annotated[
        str | None,
        typer.Option(
            help="Calibrates --int8, and measures what it or --half costs.",
            show_default="the model's own, if it is on this machine",
            autocompletion=completion.datasets,
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="Images to measure that cost on.")] = 200,
    device: options.Device = "auto",
    svd: options.Svd = False,
    svd_ranks: options.SvdRanks = None,
    proposal_count: options.ProposalCount = None,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Write a model as one graph, for any batch and image size.

    Example: frcnn export --onnx --out detector.onnx
    """
    from frcnn_cli.devices import require_device
    from frcnn_cli.models.overrides import Overrides
    from frcnn_cli.workflows.export import ship
    from frcnn_cli.workflows.lookup import chosen_or_newest

    if not onnx:
        raise UsageError("Name the format: frcnn export --onnx")
    if half and int8:
        raise UsageError("Give --half or --int8, not both.")
    if out and out.suffix.lower() != ".onnx":
        raise UsageError(f"--out must end in .onnx, which {out} does not.")
    require_device(device)
    files = chosen_or_newest(model, checkpoint_hints(**checkpoint))
    files = files.overridden(Overrides(options.svd_ranks(svd, svd_ranks), proposal_count))
    path, agreement, cost = ship(files, out, half, int8, dataset, limit, device)
    notice(f"ONNX Runtime gave {agreement.matched} of torch's {agreement.total} test detections.")
    if cost:
        print(f"mAP ({cost.metric}): {cost.before:.4f} in float32, {cost.after:.4f} as exported")
    elif half:
        notice("Give --dataset to measure what half precision costs in mAP.")
    print(printable(path))
