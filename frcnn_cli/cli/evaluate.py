"""`frcnn eval`."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import notice
from frcnn_cli.errors import UsageError
from frcnn_cli.models.checkpoint_options import (
    CheckpointOptions,
    checkpoint_hints,
)

if TYPE_CHECKING:
    from frcnn_cli.evaluation.results import Score


class Metric(StrEnum):
    COCO_AP = "coco-ap"
    VOC07 = "voc07"
    VOC12 = "voc12"
    RECALL = "recall"


@with_checkpoint_options
def evaluate(
    model: options.TrainedModel = None,
    detections: Annotated[
        Path | None,
        typer.Option(exists=True, help="Score COCO results, VOC comp4 files or detect's output."),
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(
            help="A set's name or a path.",
            autocompletion=completion.datasets,
            show_default="the model's own",
        ),
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="Such as val, test or held-out.", show_default="test")
    ] = None,
    metric: Annotated[
        Metric | None, typer.Option(help="How to score.", show_default="the dataset's own")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N images.")] = None,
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
    from frcnn_cli.devices import require_device
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.models.config import WITH_RPN
    from frcnn_cli.models.overrides import Overrides
    from frcnn_cli.workflows.evaluate import Measurement
    from frcnn_cli.workflows.lookup import chosen_or_newest, info_of, load_test_set

    if detections and (model or proposals):
        raise UsageError(f"Give {'--model' if model else '--proposals'} or --detections, not both.")
    require_device(device)
    listed = options.proposals_file(proposals, options.SELECTIVE_SEARCH, "rpn")
    overrides = Overrides(
        options.svd_ranks(svd, svd_ranks), proposal_count, proposals not in (None, "rpn"), mode,
        rpn_scores, rpn_regression, box_regression,
    )  # fmt: skip
    model_is_idle = (
        metric == Metric.RECALL and overrides.outside_proposals and dataset and not model
    )
    hints = checkpoint_hints(**checkpoint)
    files = None if detections or model_is_idle else chosen_or_newest(model, hints)
    if files and proposals == "rpn" and (arch := info_of(files).config.arch) not in WITH_RPN:
        raise UsageError(f"{files.name} is a {arch}, which has no RPN.")
    test = load_test_set(dataset, split, files)
    part = test.first(limit)
    measurement = Measurement(files, overrides, detections, listed, engine, device, devices)
    if metric == Metric.RECALL:
        measured = measurement.of_proposals(test.dataset, part)
    else:
        measured = measurement.of_detections(test.dataset, part, str(metric or test.source.metric))
    if not measured:
        return
    score, report = measured.score, report or metric == Metric.RECALL
    headline = f"{score.title}: {score.required_map:.4f}"
    if as_json:
        print(json.dumps(asdict(score)))
    else:
        _show(score)
        print(f"\n{headline}")
    folder = (out or new_run_folder("eval")) if report or save_results else None
    if folder and save_results:
        notice(f"Saved {measured.save_results(folder)}")
    if folder and report:
        from frcnn_cli.evaluation.report import Report

        subject = f"{measured.subject} against {Path(test.source.locator).name} ({test.split})"
        notice(f"Saved {Report(folder, part, measured.results, score).write(subject)}")


def _show(score: "Score") -> None:
    from frcnn_cli.output.tables import print_table

    def rows(figures: Mapping[str, float | None]) -> list[tuple[str, str]]:
        return [(name, "-" if value is None else f"{value:.3f}") for name, value in figures.items()]

    print_table(("class", "recall" if score.metric == "recall" else "AP"), rows(score.per_class))
    if len(score.stats) > 1:
        print()
        print_table(("statistic", "value"), rows(score.stats))
