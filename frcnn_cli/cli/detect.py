"""`frcnn detect`."""

import json
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli import arguments
from frcnn_cli.arguments import comma_list
from frcnn_cli.cli import options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import complain, counted, notice, printable, track
from frcnn_cli.errors import UsageError
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
    checkpoint_hints,
)

if TYPE_CHECKING:
    from frcnn_cli.detections import Detections
    from frcnn_cli.workflows.detect import Saved

MOST_TABLES = 10
"""With more images than this, each gets a line and not a table."""


class LabelFormat(StrEnum):
    COCO = "coco"
    VOC = "voc"
    YOLO = "yolo"
    CSV = "csv"


@with_checkpoint_options
def detect(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Images, videos, folders or patterns.")
    ],
    model: options.Model = None,
    score: Annotated[float, typer.Option(min=0, max=1, help="The lowest score to keep.")] = 0.5,
    classes: Annotated[str | None, typer.Option(help="Keep only these, as in dog,cat.")] = None,
    out: options.ResultFolder = None,
    no_images: options.NoImages = False,
    label_format: Annotated[
        LabelFormat | None, typer.Option("--format", help="Also write a dataset in this format.")
    ] = None,
    crops: Annotated[bool, typer.Option("--crops", help="Save each object as a picture.")] = False,
    tile: Annotated[
        bool, typer.Option("--tile", help="Find small objects in large images.")
    ] = False,
    skip_done: Annotated[
        bool, typer.Option("--skip-done", help="Pass over inputs that have a result in --out.")
    ] = False,
    as_json: options.Json = False,
    max_megapixels: options.MaxMegapixels = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    svd: options.Svd = False,
    svd_ranks: options.SvdRanks = None,
    proposal_count: options.ProposalCount = None,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Find objects in images; save an annotated picture and a JSON file for each.

    Example: frcnn detect photos/ --classes dog,cat
    """
    from frcnn_cli.data.media.containers import VIDEO_SUFFIXES
    from frcnn_cli.data.media.images import MAX_MEGAPIXELS, SUFFIXES, lift_pillow_limit
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.serving.detector import Detector
    from frcnn_cli.models.io.zoo import BUNDLED
    from frcnn_cli.output.result_folder import list_inputs
    from frcnn_cli.workflows.detect import DetectJob, count_pictures

    if skip_done and not out:
        raise UsageError("--skip-done needs --out: the folder that holds the earlier results.")
    lift_pillow_limit()
    wanted = None if classes is None else comma_list(classes)
    images, complaints = list_inputs(sources, SUFFIXES | VIDEO_SUFFIXES, out)
    total = count_pictures(images)
    notice(f"Model: {model or BUNDLED}")
    detector = Detector(
        model,
        score=score,
        classes=wanted,
        device=device,
        engine=engine,
        svd=arguments.svd_ranks(svd, svd_ranks) or svd,
        proposal_count=proposal_count,
        hints=checkpoint_hints(**checkpoint),
        max_megapixels=max_megapixels or MAX_MEGAPIXELS,
        tile=tile,
        expected_images=total,
    )
    if score < (floor := detector.backend.info.config.output.score_threshold):
        notice(f"This model reports no score below {floor:g}.")
    for complaint in complaints:
        complain(complaint)
    if not images:
        raise typer.Exit(1)

    folder = out or new_run_folder("detect")
    folder.mkdir(parents=True, exist_ok=True)
    job = DetectJob(detector, folder, not no_images, crops, skip_done, label_format)
    tally: Counter[str] = Counter()
    for outcome in track(job.run(images), total, "Detecting"):
        if isinstance(outcome, str):
            complain(outcome)
            tally["failed"] += 1
        elif outcome.skipped:
            tally["skipped"] += 1
        else:
            _report(outcome, as_json, table=total <= MOST_TABLES)
            tally["saved"] += 1
    skipped = f"; {tally['skipped']:,} had been done" if tally["skipped"] else ""
    notice(f"Saved the results of {counted(tally['saved'], 'image')} in {folder}{skipped}")
    if complaints or tally["failed"]:
        raise typer.Exit(1)


def _report(saved: "Saved", as_json: bool, table: bool) -> None:
    frame = f" frame {saved.record['frame']}" if "frame" in saved.record else ""
    name = saved.record["image"] + frame
    if as_json:
        print(json.dumps(saved.record), flush=True)
    else:
        _show(name, saved.found, table)
    if saved.found.capped:
        notice(f"{name} fills the model's detection limit; it may hold more objects.")


def _show(image: str, found: "Detections", table: bool) -> None:
    tally = ", ".join(f"{count} {label}" for label, count in Counter(found.labels).most_common())
    print(printable(f"{image}: {tally or 'nothing found'}"))
    if table and found:
        from frcnn_cli.output.tables import print_table

        rows = [(each.label, f"{each.score:.2f}", *map(round, each.box)) for each in found]
        print_table(("label", "score", "x1", "y1", "x2", "y2"), rows)
