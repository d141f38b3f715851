"""`frcnn train`."""

import math
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from frcnn_cli.cli.options import Device
from frcnn_cli.console import printable
from frcnn_cli.errors import UsageError
from frcnn_cli.models.presets import PRESETS


class Architecture(StrEnum):
    FASTER_RCNN = "faster-rcnn"


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a number above 0.")
    return value


def train(
    dataset: Annotated[
        str | None,
        typer.Option(help="voc2007, voc2012, voc0712, coco2017, or a path to VOC or COCO labels."),
    ] = None,
    arch: Annotated[Architecture, typer.Option(help="The method.")] = Architecture.FASTER_RCNN,
    preset: Annotated[
        str | None, typer.Option(help=f"{', '.join(PRESETS)}. The first is the default.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="A timm name, in place of the preset's backbone.")
    ] = None,
    pretrained: Annotated[
        bool, typer.Option(help="Start the backbone from its ImageNet weights.")
    ] = True,
    size: Annotated[
        int | None, typer.Option(min=32, max=4096, help="The input's short side, in pixels.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over the data.")] = None,
    minutes: Annotated[
        float | None, typer.Option(callback=_positive, help="Fit the whole run into this time.")
    ] = None,
    batch: Annotated[int | None, typer.Option(min=1, max=4096, help="Images a step.")] = None,
    lr: Annotated[
        float | None, typer.Option(callback=_positive, help="Peak learning rate.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds every random choice.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="The run folder.", show_default="runs/train-N")
    ] = None,
    resume: Annotated[Path | None, typer.Option(help="Continue this run.")] = None,
    device: Device = "auto",
) -> None:
    """Train a detector.

    Example: frcnn train --dataset voc2007 --minutes 30
    """
    from frcnn_cli.training.plan import Request
    from frcnn_cli.training.runs import resume_run, start_run

    request = Request(preset, backbone, pretrained, size, epochs, minutes, batch, lr, seed)
    if epochs and minutes:
        raise UsageError("Give --epochs or --minutes, not both.")
    if resume:
        if dataset or out or request != Request():
            raise UsageError("--resume keeps the run's own settings; only --device may join it.")
        run = resume_run(resume, device)
    elif dataset:
        run = start_run(dataset, request, out, device)
    else:
        raise UsageError("Give --dataset, or --resume with a run folder.")

    result = run.read_result()
    score = "not measured" if result.validation_map is None else f"{result.validation_map:.3f}"
    model = printable(shlex.quote(str(run.path)))
    print(f"Trained {result.epochs:g} epochs in {result.minutes:g} minutes.")
    print(f"Validation mAP ({result.validation_metric}): {score}, at epoch {result.best_epoch:g}.")
    print(f"Next:\n  frcnn eval --model {model}\n  frcnn detect PHOTOS --model {model}")
    print(f"  frcnn export --onnx --model {model}")
