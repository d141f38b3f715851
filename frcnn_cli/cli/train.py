"""`frcnn train`."""

import math
import shlex
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.arguments import SELECTIVE_SEARCH, SIDES, parse_numbers, proposals_file
from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import printable
from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import Architecture, Schedule
from frcnn_cli.models.config.paper_presets import PAPER_PRESETS
from frcnn_cli.models.config.presets import PRESETS
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
    split_training_options,
)

if TYPE_CHECKING:
    from frcnn_cli.training.run_folder import RunFolder


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a number above 0.")
    return value


@with_checkpoint_options
def train(
    dataset: Annotated[
        str | None,
        typer.Option(
            help="voc2007, voc2012, voc0712, coco2017, or a path to your own labels.",
            autocompletion=completion.datasets,
        ),
    ] = None,
    arch: Annotated[
        Architecture | None, typer.Option(help="The method.", show_default="faster-rcnn")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            help=f"Ours: {', '.join(PRESETS)}. The papers': {', '.join(PAPER_PRESETS)}.",
            show_default="compact, or compact-ARCH",
            autocompletion=completion.presets,
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(help="zf, alexnet or a timm name, in place of the preset's backbone."),
    ] = None,
    pretrained: Annotated[
        bool, typer.Option(help="Start the backbone from its ImageNet weights.")
    ] = True,
    init: Annotated[
        str | None,
        typer.Option(
            help="Start from this trained detector and its design.",
            autocompletion=completion.models,
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="The input's short side in pixels, or SHORT,LONG.")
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
    device: options.Device = "auto",
    devices: options.Devices = 1,
    schedule: Annotated[
        Schedule, options.experiment(help="How the RPN and the detector learn together.")
    ] = "joint",
    shared: Annotated[
        bool, options.experiment("--shared/--unshared", help="One trunk for both, or one each.")
    ] = True,
    anchor_sizes: Annotated[
        str | None,
        options.experiment(help="In pixels, as in 128,256,512; or an --init .pth's own."),
    ] = None,
    anchor_ratios: Annotated[
        str | None, options.experiment(help="Height over width, as in 0.5,1,2.")
    ] = None,
    balance: Annotated[
        float | None,
        options.experiment(
            "--lambda",
            callback=_positive,
            help="The weight of the RPN's box loss.",
            show_default="10",
        ),
    ] = None,
    scales: Annotated[
        str | None, options.experiment(help="Short sides of an image pyramid, as in 480,688,864.")
    ] = None,
    proposals: Annotated[
        str, options.experiment(help="selective-search, or a file or folder of proposals.")
    ] = SELECTIVE_SEARCH,
    mode: options.Mode = None,
    proposal_count: options.ProposalCount = None,
    box_regression: options.BoxRegression = True,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Train a detector.

    Example: frcnn train --dataset voc2007 --minutes 30
    """
    began = time.time()
    from frcnn_cli.distributed import run_distributed
    from frcnn_cli.models.config.overrides import Overrides
    from frcnn_cli.training.setup.options import TrainingOptions
    from frcnn_cli.workflows.train import resume_run, start_run

    hints, design = split_training_options(init, **checkpoint)
    file = proposals_file(proposals, SELECTIVE_SEARCH)
    sides = parse_numbers("--scales", scales, SIDES[0], SIDES[-1])
    request = TrainingOptions(
        arch, preset, backbone, pretrained, init, hints, (design.short_side, design.long_side),
        epochs, minutes, batch, lr, seed, schedule, shared,
        anchor_sizes=design.anchor_sizes or (),
        anchor_ratios=design.anchor_ratios or (),
        balance=balance,
        scales=tuple(map(int, sides)),
        proposals_file=str(file) if file else None,
        overrides=Overrides(None, proposal_count, mode=mode, box_regression=box_regression),
    )  # fmt: skip
    if epochs and minutes:
        raise UsageError("Give --epochs or --minutes, not both.")
    if init and request.sets_layers:
        raise UsageError("--init brings its own layers; give it no --backbone or anchors.")
    if resume:
        if dataset or out or request != TrainingOptions():
            raise UsageError("--resume keeps the run's own settings, apart from its devices.")
        run = run_distributed(partial(resume_run, resume, began), device, devices)
    elif dataset:
        run = run_distributed(partial(start_run, dataset, request, out, began), device, devices)
    else:
        raise UsageError("Give --dataset, or --resume with a run folder.")
    if run:
        _show(run)


def _show(run: "RunFolder") -> None:
    result = run.read_result()
    score = "not measured" if result.validation_map is None else f"{result.validation_map:.3f}"
    model = printable(shlex.quote(str(run.path)))
    print(f"Trained {result.epochs:g} epochs in {result.minutes:g} minutes.")
    print(f"Validation mAP ({result.validation_metric}): {score}, at epoch {result.best_epoch:g}.")
    print(f"Next:\n  frcnn eval --report --model {model}\n  frcnn detect PHOTOS --model {model}")
    print(f"  frcnn export --onnx --model {model}")
