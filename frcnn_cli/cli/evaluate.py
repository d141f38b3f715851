"""`frcnn eval`."""

import json
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
)

if TYPE_CHECKING:
    from frcnn_cli.evaluation.results import Score


class Metric(StrEnum):
    COCO_AP = "coco-ap"
    COCO_MASK_AP = "coco-mask-ap"
    VOC07 = "voc07"
    VOC12 = "voc12"
    IMAGENET_LOC = "imagenet-loc"
    RECALL = "recall"


@with_checkpoint_options
def evaluate(
    model: options.TrainedModel = None,
    detections: Annotated[
        Path | None,
        typer.Option(exists=True, help="Score COCO results, VOC comp4 files or detect's output."),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        typer.Option(
            help="A set's name or a path. Repeat it to join sets.",
            autocompletion=completion.datasets,
            show_default="the model's own",
        ),
    ] = None,
    images: options.Images = None,
    split: Annotated[
        str | None, typer.Option(help="Such as val, test or held-out.", show_default="test")
    ] = None,
    metric: Annotated[
        Metric | None, typer.Option(help="How to score.", show_default="the dataset's own")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N images.")] = None,
    tile: Annotated[
        bool | None,
        typer.Option(help="Look in tiles, for small objects.", show_default="as the model learnt"),
    ] = None,
    report: Annotated[bool, typer.Option("--report", help="Explain the score on a page.")] = False,
    save_results: Annotated[
        bool, typer.Option("--save-results", help="Write the detections, or the proposals.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="The folder for those.", show_default="runs/eval-N"),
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
    """Measure the average precision of a model, or of saved detections.

    Example: frcnn eval --dataset voc2007 --metric voc07
    """
    from frcnn_cli.workflows import evaluate as workflow

    result = workflow.evaluate(
        model,
        detections=detections,
        dataset=dataset,
        images=images,
        split=split,
        metric=metric.value if metric else None,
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
        _show(result)
        print(f"\n{workflow.describe_images(result.images, result.seen_in_training)}")
        print(f"{result.title}: {result.map:.4f}")


def _show(score: "Score") -> None:
    from frcnn_cli.output.tables import print_table

    def rows(figures: Mapping[str, float | None]) -> list[tuple[str, str]]:
        return [(name, "-" if value is None else f"{value:.3f}") for name, value in figures.items()]

    print_table(("class", score.class_figure), rows(score.per_class))
    if len(score.stats) > 1:
        print()
        print_table(("statistic", "value"), rows(score.stats))
