"""`frcnn data check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.console import complain, counted, notice, printable

if TYPE_CHECKING:
    from frcnn_cli.workflows.check_dataset import DatasetReport

MOST_NAMED = 30
"""Unused files shown for each reason. `--json` has them all."""

data = typer.Typer(
    no_args_is_help=True, help="Look into a dataset.\n\nExample: frcnn data check photos/"
)


@data.command()
def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATASET]...",
            help="Sets' names or paths, taken as one.",
            autocompletion=completion.datasets,
        ),
    ] = None,
    dataset: options.Datasets = None,
    images: options.Images = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="For the contact sheet.", show_default="runs/check-N"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Count boxes and masks, list repairs, duplicates and unused files, and give advice.

    Example: frcnn data check photos/
    """
    from frcnn_cli.workflows.check_dataset import check_dataset

    datasets = [*(paths or []), *(dataset or [])]
    report = check_dataset(datasets, images=images, out=out)
    if as_json:
        print(json.dumps(asdict(report), default=str))
    else:
        print(printable(f"{' + '.join(datasets)} ({report.format})"))
        _show(report)
    notice(f"Saved {report.contact_sheet}")
    for problem in report.unreadable:
        complain(problem)
    if report.unreadable:
        raise typer.Exit(1)


def _show(report: "DatasetReport") -> None:
    from frcnn_cli.data.repairs import describe
    from frcnn_cli.output.tables import print_table

    totals = {"(images)": report.images, "(without objects)": report.images_without_objects}
    if any(report.masks.values()):
        totals = {"(masks)": report.masks, **totals}
    rows = [(name, *counts.values()) for name, counts in (*report.boxes.items(), *totals.items())]
    print_table(("class", *report.images), rows)
    print(f"\nTraining would validate on {counted(len(report.held_out), 'image')}.")
    if sizes := report.box_sizes:
        sides = ", ".join(f"{side:g} ({share}%)" for share, side in sizes.percentiles.items())
        print(f"Box sides at an input of {sizes.input_side} pixels, by percentile: {sides}")
        print(f"Anchors: sides {sizes.anchor_sizes}, ratios {sizes.anchor_ratios}")
        print(f"An anchor fits {sizes.share_fitting:.1%} of the boxes at IoU 0.5")
    lines = [
        *(report.repairs or ["Labels: no repairs"]),
        *(
            describe("Not used", report.unused, MOST_NAMED)
            or ["Every image and label file is used"]
        ),
        f"In more than one split: {counted(len(report.duplicates), 'picture')}",
        *(f"  {' = '.join(copies)}" for copies in report.duplicates),
        *(f"Advice: {line}" for line in report.advice),
    ]
    for line in lines:
        print(printable(line))
