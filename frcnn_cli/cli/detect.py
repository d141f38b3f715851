"""`frcnn detect`."""

import json
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli import arguments
from frcnn_cli.cli import options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import notice, printable
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
    checkpoint_hints,
)

if TYPE_CHECKING:
    from frcnn_cli.detections import Detections
    from frcnn_cli.distributed import ProcessGroup
    from frcnn_cli.workflows.detect_job import Saved
    from frcnn_cli.workflows.file_jobs import Tally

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
        bool,
        typer.Option(
            "--skip-done", help="Pass over inputs whose result in --out would not change."
        ),
    ] = False,
    as_json: options.Json = False,
    max_megapixels: options.MaxMegapixels = None,
    device: options.Device = "auto",
    devices: options.Devices = 1,
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    svd: options.Svd = False,
    svd_ranks: options.SvdRanks = None,
    proposal_count: options.ProposalCount = None,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Find objects in images; save an annotated picture and a JSON file for each.

    Example: frcnn detect photos/ --classes dog,cat
    """
    from frcnn_cli.distributed import run_distributed
    from frcnn_cli.workflows.detect import DetectorSettings, SaveOptions, detect_files

    settings = DetectorSettings(
        score=score,
        classes=None if classes is None else sorted(arguments.comma_list(classes)),
        tile=tile,
        device=device,
        engine=engine,
        precision=precision,
        svd=arguments.svd_ranks(svd, svd_ranks) or svd,
        proposal_count=proposal_count,
        hints=checkpoint_hints(**checkpoint),
    )
    saving = SaveOptions(out, not no_images, crops, label_format, skip_done)
    show = partial(_report, as_json=as_json)
    job = partial(detect_files, sources, model, settings, saving, max_megapixels, show)
    tally = run_distributed(partial(_in_each_process, job), device, devices)
    if tally and tally.failed:
        raise typer.Exit(1)


def _in_each_process(job: Callable[["ProcessGroup"], "Tally"], group: "ProcessGroup") -> "Tally":
    from frcnn_cli.data.media.images import lift_pillow_limit

    lift_pillow_limit()
    return job(group)


def _report(saved: "Saved", total: int, as_json: bool) -> None:
    frame = f" frame {saved.record['frame']}" if "frame" in saved.record else ""
    name = saved.record["image"] + frame
    if as_json:
        print(json.dumps(saved.record), flush=True)
    else:
        _show(name, saved.found, table=total <= MOST_TABLES)
    if saved.found.capped:
        notice(f"{name} fills the model's detection limit; it may hold more objects.")


def _show(image: str, found: "Detections", table: bool) -> None:
    tally = ", ".join(f"{count} {label}" for label, count in Counter(found.labels).most_common())
    print(printable(f"{image}: {tally or 'nothing found'}"))
    if table and found:
        from frcnn_cli.output.tables import print_table

        rows = [(each.label, f"{each.score:.2f}", *map(round, each.box)) for each in found]
        print_table(("label", "score", "x1", "y1", "x2", "y2"), rows)
