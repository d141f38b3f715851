"""`frcnn detect`."""

import json
from collections import Counter
from enum import StrEnum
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
    from frcnn_cli.workflows.detect_job import Saved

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
    from frcnn_cli.data.media.images import lift_pillow_limit
    from frcnn_cli.workflows.detect import DetectorSettings, detect_files

    lift_pillow_limit()
    settings = DetectorSettings(
        score=score,
        classes=None if classes is None else sorted(arguments.comma_list(classes)),
        tile=tile,
        device=device,
        engine=engine,
        svd=arguments.svd_ranks(svd, svd_ranks) or svd,
        proposal_count=proposal_count,
        hints=checkpoint_hints(**checkpoint),
    )
    tally = detect_files(
        sources,
        model,
        settings,
        lambda saved, total: _report(saved, as_json, table=total <= MOST_TABLES),
        out=out,
        pictures=not no_images,
        crops=crops,
        label_format=label_format,
        skip_done=skip_done,
        max_megapixels=max_megapixels,
    )
    if tally.failed:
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
