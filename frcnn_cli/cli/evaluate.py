"""`frcnn eval`."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import options
from frcnn_cli.console import notice
from frcnn_cli.errors import UsageError

if TYPE_CHECKING:
    from frcnn_cli.evaluation.results import Score


class Metric(StrEnum):
    COCO_AP = "coco-ap"
    VOC07 = "voc07"
    VOC12 = "voc12"
    RECALL = "recall"


def evaluate(
    model: options.TrainedModel = None,
    detections: Annotated[
        Path | None,
        typer.Option(exists=True, help="Score COCO results, VOC comp4 files or detect's output."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="A set's name or a path.", show_default="the model's own")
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
        bool, typer.Option("--save-results", help="Write the detections as COCO results.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="The folder for those.", show_default="runs/eval-N"),
    ] = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    devices: options.Devices = 1,
    engine: options.Engine = "auto",
    class_names: options.ClassNames = None,
    size: options.Size = None,
    norm_eps: options.NormEps = None,
) -> None:
    """Measure the average precision of a model, or of saved detections.

    Example: frcnn eval --dataset voc2007 --metric voc07
    """
    from frcnn_cli.devices import require_device
    from frcnn_cli.distributed import run_as_team
    from frcnn_cli.evaluation.detection_files import read_detections, write_coco_results
    from frcnn_cli.evaluation.scoring import run_model, score_table
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.training.lookup import chosen_or_newest, load_test_set

    if model and detections:
        raise UsageError("Give --model or --detections, not both.")
    if save_results and metric == Metric.RECALL:
        raise UsageError("--save-results writes detections, which --metric recall does not make.")
    require_device(device)
    hints = options.checkpoint_hints(class_names, size, norm_eps)
    files = None if detections else chosen_or_newest(model, hints)
    test = load_test_set(dataset, split, files)
    part, metric_name = test.first(limit), metric.value if metric else test.source.metric
    if files:
        results = run_as_team(partial(run_model, files, engine, part, metric_name), device, devices)
        if results is None:
            return
    else:
        assert detections
        results = read_detections(detections, test.dataset)
        results = results[results["image"] < len(part)]
    score = score_table(part, results, metric_name)
    headline = f"{score.title}: {score.required_map:.4f}"
    if as_json:
        print(json.dumps(asdict(score)))
    else:
        _show(score)
        print(f"\n{headline}")
    folder = (out or new_run_folder("eval")) if report or save_results else None
    if folder and save_results:
        write_coco_results(folder / "results.json", part, results)
        notice(f"Saved {folder / 'results.json'}")
    if folder and report:
        from frcnn_cli.evaluation.report import Report

        name = Path(files.name if files else str(detections)).name
        subject = f"{name} against {Path(test.source.locator).name} ({test.split})"
        notice(f"Saved {Report(folder, part, results, score).write(subject)}")


def _show(score: "Score") -> None:
    from frcnn_cli.output.tables import print_table

    def rows(figures: Mapping[str, float | None]) -> list[tuple[str, str]]:
        return [(name, "-" if value is None else f"{value:.3f}") for name, value in figures.items()]

    print_table(("class", "recall" if score.metric == "recall" else "AP"), rows(score.per_class))
    if len(score.stats) > 1:
        print()
        print_table(("statistic", "value"), rows(score.stats))
