"""`frcnn export`."""

from pathlib import Path
from typing import Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import printable
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
)


@with_checkpoint_options
def export(
    model: options.TrainedModel = None,
    out: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="The file.", show_default="runs/export-N/model.onnx"),
    ] = None,
    shape: Annotated[
        str | None,
        typer.Option(
            metavar="W,H",
            help="Take one image of this size, for runtimes with fixed shapes.",
            show_default="any batch and size",
        ),
    ] = None,
    masks: Annotated[
        bool, typer.Option(help="Keep a mask head's output, which takes time.")
    ] = True,
    half: Annotated[bool, typer.Option("--half", help="Layers in half precision.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="Heavy layers in 8 bits.")] = False,
    dataset: Annotated[
        list[str] | None,
        typer.Option(
            help="Calibrates --int8, and measures what it or --half costs.",
            show_default="the model's own, if it is on this machine",
            autocompletion=completion.datasets,
        ),
    ] = None,
    images: options.Images = None,
    limit: Annotated[int, typer.Option(min=1, help="Images to measure that cost on.")] = 200,
    device: options.Device = "auto",
    svd: options.Svd = False,
    svd_ranks: options.SvdRanks = None,
    proposal_count: options.ProposalCount = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Write ONNX, which is the default.")] = True,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Write a model as one ONNX graph, resizing and NMS included.

    Example: frcnn export --out detector.onnx
    """
    from frcnn_cli.workflows import export as workflow

    result = workflow.export(
        model,
        onnx=onnx,
        out=out,
        shape=shape,
        masks=masks,
        half=half,
        int8=int8,
        dataset=dataset,
        images=images,
        limit=limit,
        device=device,
        svd=svd,
        svd_ranks=svd_ranks,
        proposal_count=proposal_count,
        **checkpoint,
    )
    if result.metric:
        before, after = result.float32_map, result.exported_map
        print(f"mAP ({result.metric}): {before:.4f} in float32, {after:.4f} as exported")
    print(printable(result.path))
