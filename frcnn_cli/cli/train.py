"""`frcnn train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frcnn_cli.arguments import SELECTIVE_SEARCH
from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import printable
from frcnn_cli.models.config import Architecture, Schedule
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions
from frcnn_cli.training.setup.choices import Flip, Freeze

if TYPE_CHECKING:
    from frcnn_cli.workflows.train import TrainResult

design, learning = options.section("The model"), options.section("Learning")
augmentation = options.section("Augmentation")


@with_checkpoint_options
def train(
    context: typer.Context,
    dataset: options.Datasets = None,
    epochs: Annotated[
        int | None, typer.Option(help="Passes over the data.", show_default="by the set's size")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Fit the whole run into this time.")
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Start from this run or trained detector, with its design.",
            show_default="the bundled model, for your own set",
            autocompletion=completion.models,
        ),
    ] = None,
    tile: Annotated[
        bool | None,
        typer.Option(
            help="Learn from large images at their own resolution, for small objects. The model "
            "then detects in tiles too.",
            show_default="as --init learnt",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Take any of these options from YAML; typed ones win. Each run writes a "
            "train.yaml that repeats it.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder.", show_default="runs/train-N"),
    ] = None,
    resume: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN",
            help="Finish a run that was stopped; with --dataset, if that has moved. To train a "
            "finished one for longer, use --init.",
        ),
    ] = None,
    images: options.Images = None,
    arch: Annotated[
        Architecture | None,
        design(help="The method.", show_default="faster-rcnn, or mask-rcnn for a set with masks"),
    ] = None,
    preset: Annotated[
        str | None,
        design(
            metavar="NAME",
            help="A design and its recipe. `frcnn models` lists them, and when to take each.",
            show_default="compact, or compact-ARCH",
            autocompletion=completion.presets,
        ),
    ] = None,
    size: Annotated[
        str | None,
        design(
            metavar="SHORT[,LONG]",
            help="The input's sides in pixels; with --tile, a tile's.",
            show_default="by the objects' sizes",
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        design(metavar="NAME", help="zf, alexnet or a timm name, in place of the preset's."),
    ] = None,
    pretrained: Annotated[bool, design(help="Start the backbone from ImageNet weights.")] = True,
    batch: Annotated[
        int | None, learning(help="Images a step.", show_default="4, or up to 16 on a GPU")
    ] = None,
    lr: Annotated[
        float | None, learning(help="The peak learning rate.", show_default="by model and batch")
    ] = None,
    freeze: Annotated[
        Freeze | None,
        learning(
            metavar="LAYERS",
            help="What stays as it is: none; backbone; trunk, which adds the feature pyramid; or "
            "boxes, which is all but the mask head.",
            show_default="the backbone's first layers",
        ),
    ] = None,
    seed: Annotated[int, learning(help="Seeds every random choice.")] = 0,
    flip: Annotated[
        Flip | None,
        augmentation(
            help="Mirror images.", show_default="horizontal, unless classes mirror each other"
        ),
    ] = None,
    rotation: Annotated[
        float | None,
        augmentation(
            metavar="DEGREES",
            help="Turn images by up to this, either way. Boxes stay exact only where there are "
            "masks.",
            show_default="0",
        ),
    ] = None,
    scale: Annotated[
        str | None,
        augmentation(
            metavar="MIN,MAX",
            help="Zoom by a factor in this range. 0.5 is short for 0.5,1.5, and 0 is no zoom.",
            show_default="about 0.65,1.4",
        ),
    ] = None,
    colour: Annotated[
        float | None,
        augmentation(
            metavar="SHARE",
            help="Vary brightness, contrast and saturation by up to this.",
            show_default="0.2",
        ),
    ] = None,
    mosaic: Annotated[
        float | None,
        augmentation(
            metavar="SHARE", help="How often four images are shown as one.", show_default="0"
        ),
    ] = None,
    device: options.Device = "auto",
    devices: options.Devices = 1,
    precision: options.Precision = "auto",
    workers: Annotated[
        int | None,
        options.hardware(help="Loader processes for each device.", show_default="by the cores"),
    ] = None,
    schedule: Annotated[
        Schedule, options.experiment(help="How the RPN and the detector learn together.")
    ] = "joint",
    shared: Annotated[
        bool, options.experiment("--shared/--unshared", help="One trunk for both, or one each.")
    ] = True,
    anchor_sizes: Annotated[
        str | None,
        options.experiment(
            metavar="A,B", help="In pixels, as in 128,256,512; or an --init .pth's own."
        ),
    ] = None,
    anchor_ratios: Annotated[
        str | None, options.experiment(metavar="A,B", help="Height over width, as in 0.5,1,2.")
    ] = None,
    lambda_: Annotated[
        float | None,
        options.experiment(
            "--lambda",
            help="The weight of the RPN's box loss.",
            show_default="10",
        ),
    ] = None,
    scales: Annotated[
        str | None,
        options.experiment(
            metavar="A,B", help="Short sides of an image pyramid, as in 480,688,864."
        ),
    ] = None,
    proposals: Annotated[
        str,
        options.experiment(
            metavar="PATH", help="selective-search, or a file or folder of proposals."
        ),
    ] = SELECTIVE_SEARCH,
    mode: options.Mode = None,
    proposal_count: options.ProposalCount = None,
    box_regression: options.BoxRegression = True,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Train a detector on boxes, or on masks too.

    Example: frcnn train --dataset my-photos/ --minutes 10
    """
    from frcnn_cli.workflows.train import train

    # Only what was typed is passed on, so that --config can give the rest.
    values: dict[str, Any] = dict(locals()) | checkpoint
    sources = {name: context.get_parameter_source(name) for name in context.params}
    typed = [name for name, source in sources.items() if source and source.name != "DEFAULT"]
    result = train(**{name: values[name] for name in typed})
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
