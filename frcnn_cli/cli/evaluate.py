"""`frcnn eval`."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli.options import Device, Json, TrainedModel
from frcnn_cli.console import counted, notice
from frcnn_cli.errors import FrcnnError, UsageError

if TYPE_CHECKING:
    from frcnn_cli.evaluation.results import Score


class Metric(StrEnum):
    COCO_AP = "coco-ap"
    VOC07 = "voc07"
    VOC12 = "voc12"


def evaluate(
    model: TrainedModel = None,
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
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Measure the average precision of a model, or of saved detections.

    Example: frcnn eval --dataset voc2007 --metric voc07
    """
    from frcnn_cli.evaluation.detection_files import read_detections
    from frcnn_cli.evaluation.scoring import score_model, score_table
    from frcnn_cli.inference.devices import require_device
    from frcnn_cli.inference.engines import open_backend
    from frcnn_cli.training.lookup import chosen_or_newest, load_test_set

    if model and detections:
        raise UsageError("Give --model or --detections, not both.")
    require_device(device)
    files = None if detections else chosen_or_newest(model)
    source, split, labelled = load_test_set(dataset, split, files)
    part = labelled.subset(range(min(limit or len(labelled), len(labelled))))
    notice(f"Dataset: {source.locator} ({source.format}), {split}: {counted(len(part), 'image')}")
    metric_name = metric.value if metric else source.metric
    if files:
        score = score_model(open_backend(files, device, len(part)), part, metric_name)
    else:
        assert detections
        results = read_detections(detections, labelled)
        score = score_table(part, results[results["image"] < len(part)], metric_name)
    if score.map is None:
        raise FrcnnError("These images hold no object to measure precision on.")
    if as_json:
        print(json.dumps(asdict(score)))
    else:
        _show(score)


def _show(score: "Score") -> None:
    from frcnn_cli.output.tables import print_table

    print_table(("class", "AP"), [(name, f"{ap:.3f}") for name, ap in score.per_class.items()])
    if len(score.stats) > 1:
        print()
        rows = [
            (name, "-" if value is None else f"{value:.3f}") for name, value in score.stats.items()
        ]
        print_table(("statistic", "value"), rows)
    print(f"\nmAP ({score.metric}): {score.map:.4f}")
