"""`frcnn train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.arguments import SELECTIVE_SEARCH
from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import printable
from frcnn_cli.models.config import Architecture, Schedule
from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
)
from frcnn_cli.training.setup.choices import Flip, Freeze

if TYPE_CHECKING:
    from frcnn_cli.workflows.train import TrainResult


@with_checkpoint_options
def train(
    dataset: options.Datasets = None,
    images: options.Images = None,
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
    epochs: Annotated[int | None, typer.Option(help="Passes over the data.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the whole run into this time.")] = None,
    batch: Annotated[int | None, typer.Option(help="Images a step.")] = None,
    lr: Annotated[float | None, typer.Option(help="Peak learning rate.")] = None,
    flip: Annotated[
        Flip | None,
        typer.Option(
            help="Mirror images.", show_default="horizontal, unless classes mirror each other"
        ),
    ] = None,
    freeze: Annotated[Freeze | None, typer.Option(help="Layers that stay as they are.")] = None,
    seed: Annotated[int, typer.Option(help="Seeds every random choice.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="The run folder.", show_default="runs/train-N")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(help="Continue this run; with --dataset, if that has moved.")
    ] = None,
    device: options.Device = "auto",
    devices: options.Devices = 1,
    precision: options.Precision = "auto",
    workers: Annotated[
        int | None,
        typer.Option(help="Loader processes for each device.", show_default="by the cores"),
    ] = None,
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
    from frcnn_cli.workflows.train import train

    result = train(
        dataset,
        images=images,
        arch=arch,
        preset=preset,
        backbone=backbone,
        pretrained=pretrained,
        init=init,
        epochs=epochs,
        minutes=minutes,
        batch=batch,
        lr=lr,
        flip=flip,
        freeze=freeze,
        precision=precision,
        seed=seed,
        out=out,
        resume=resume,
        device=device,
        devices=devices,
        workers=workers,
        schedule=schedule,
        shared=shared,
        lambda_=balance,
        scales=scales,
        proposals=proposals,
        mode=mode,
        proposal_count=proposal_count,
        box_regression=box_regression,
        **checkpoint,
    )
    if result:
        _show(result)


def _show(result: "TrainResult") -> None:
    score = (
        "not measured"
        if result.validation_map is None
        else f"{result.validation_map:.3f}, at epoch {result.best_epoch:g}"
    )
    model = printable(shlex.quote(str(result.path)))
    print(f"Trained {result.epochs:g} epochs in {result.minutes:g} minutes.")
    print(f"Validation mAP ({result.validation_metric}): {score}.")
    if result.validation_mask_map is not None:
        print(f"Validation mask AP (coco-mask-ap): {result.validation_mask_map:.3f}.")
    print(f"Next:\n  frcnn eval --report --model {model}\n  frcnn detect PHOTOS --model {model}")
    print(f"  frcnn export --model {model}")
