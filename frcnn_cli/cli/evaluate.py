"""`frcnn eval`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
)


class Metric(StrEnum):
    COCO_AP = "coco-ap"
    COCO_MASK_AP = "coco-mask-ap"
    VOC07 = "voc07"
    VOC12 = "voc12"
    IMAGENET_LOC = "imagenet-loc"
    RECALL = "recall"


@with_checkpoint_options
def evaluate(
    model: Annotated[
        list[str] | None,
        options.model_option(
            help=f"{options.MODEL_HELP} Repeat it to compare models.",
            show_default="the newest finished run, else the bundled model",
        ),
    ] = None,
    detections: Annotated[
        Path | None,
        typer.Option(exists=True, help="Score COCO results, VOC comp4 files or detect's output."),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SET",
            help="A set's name or a path. Repeat it to join sets.",
            autocompletion=completion.datasets,
            show_default="the model's own",
        ),
    ] = None,
    images: options.Images = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as val, test or held-out.", show_default="test"),
    ] = None,
    metric: Annotated[
        Metric | None, typer.Option(help="How to score.", show_default="the dataset's own")
    ] = None,
    score: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="Count precision and recall at this threshold.",
            show_default="the one with the best F1",
        ),
    ] = None,
    min_precision: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Find the threshold for this precision, such as 0.95."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N images.")] = None,
    tile: Annotated[
        bool | None,
        typer.Option(help="Look in tiles, for small objects.", show_default="as the model learnt"),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(
            metavar="SHORT[,LONG]",
            help="The sides that images are resized to.",
            show_default="the model's own",
        ),
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="Show the errors and the doubtful labels on a page.")
    ] = False,
    save_results: Annotated[
        bool, typer.Option("--save-results", help="Write the detections, or the proposals.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, metavar="DIR", help="The folder for those.", show_default="runs/eval-N"
        ),
    ] = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    devices: options.Devices = 1,
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    proposals: Annotated[
        str | None,
        options.experiment(
            help="selective-search, rpn, or a file or folder of proposals.",
            show_default="the model's own",
        ),
    ] = None,
    mode: options.Mode = None,
    proposal_count: options.ProposalCount = None,
    rpn_scores: Annotated[
        bool, options.experiment(help="Rank anchors, or draw them by lot.")
    ] = True,
    rpn_regression: Annotated[bool, options.experiment(help="Move the anchors.")] = True,
    box_regression: options.BoxRegression = True,
    svd: options.Svd = False,
    svd_ranks: options.SvdRanks = None,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Score a model or saved detections, find a threshold, or compare models.

    Example: frcnn eval --model runs/train-1 --model runs/train-2
    """
    from frcnn_cli.workflows import evaluate as workflow

    result = workflow.evaluate(
        model,
        detections=detections,
        dataset=dataset,
        images=images,
        split=split,
        metric=metric.value if metric else None,
        score=score,
        min_precision=min_precision,
        limit=limit,
        tile=tile,
        report=report,
        save_results=save_results,
        out=out,
        device=device,
        devices=devices,
        engine=engine,
        precision=precision,
        proposals=proposals,
        mode=mode,
        proposal_count=proposal_count,
        rpn_scores=rpn_scores,
        rpn_regression=rpn_regression,
        box_regression=box_regression,
        svd=svd,
        svd_ranks=svd_ranks,
        **checkpoint,
    )
    if result and as_json:
        print(json.dumps(result.to_dict()))
    elif result:
        from frcnn_cli.cli.score_tables import show

        show(result)
