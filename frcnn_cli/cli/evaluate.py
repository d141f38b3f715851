"""`frcnn eval`."""

import json
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import options
from frcnn_cli.errors import UsageError

if TYPE_CHECKING:
    from frcnn_cli.evaluation.results import Score


class Metric(StrEnum):
    COCO_AP = "coco-ap"
    VOC07 = "voc07"
    VOC12 = "voc12"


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
    from frcnn_cli.evaluation.scoring import score_files, score_saved
    from frcnn_cli.training.lookup import chosen_or_newest, load_test_set

    if model and detections:
        raise UsageError("Give --model or --detections, not both.")
    require_device(device)
    hints = options.checkpoint_hints(class_names, size, norm_eps)
    files = None if detections else chosen_or_newest(model, hints)
    test = load_test_set(dataset, split, files)
    part, metric_name = test.first(limit), metric.value if metric else test.source.metric
    if files:
        score = run_as_team(partial(score_files, files, engine, part, metric_name), device, devices)
    else:
        assert detections
        score = score_saved(detections, test.dataset, part, metric_name)
    if score is None:
        return
    mean = score.required_map
    if as_json:
        print(json.dumps(asdict(score)))
    else:
        _show(score)
        print(f"\nmAP ({score.metric}): {mean:.4f}")


def _show(score: "Score") -> None:
    from frcnn_cli.output.tables import print_table

    print_table(("class", "AP"), [(name, f"{ap:.3f}") for name, ap in score.per_class.items()])
    if len(score.stats) > 1:
        print()
        rows = [
            (name, "-" if value is None else f"{value:.3f}") for name, value in score.stats.items()
        ]
        print_table(("statistic", "value"), rows)
