"""`frcnn data check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import completion, options
from frcnn_cli.console import complain, counted, notice, printable

if TYPE_CHECKING:
    from frcnn_cli.workflows.check_dataset import Findings

data = typer.Typer(
    no_args_is_help=True, help="Look into a dataset.\n\nExample: frcnn data check photos/"
)


@data.command()
def check(
    dataset: Annotated[
        str, typer.Argument(help="A set's name or a path.", autocompletion=completion.datasets)
    ],
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="For the contact sheet.", show_default="runs/check-N"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Count classes, compare boxes with anchors, and list repairs and duplicates.

    Example: frcnn data check photos/
    """
    from frcnn_cli.data.sources import open_source
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.output.stamps import write_picture
    from frcnn_cli.workflows.check_dataset import draw_sheet, examine, load_splits

    source = open_source(dataset)
    splits = load_splits(source)
    findings = examine(source, splits)
    if as_json:
        print(json.dumps(asdict(findings)))
    else:
        print(printable(f"{source.locator} ({source.format})"))
        _show(findings)
    sheet = (out or new_run_folder("check")) / "contact-sheet.jpg"
    write_picture(sheet, draw_sheet(next(iter(splits.values()))))
    notice(f"Saved {sheet}")
    for problem in findings.unreadable:
        complain(problem)
    if findings.unreadable:
        raise typer.Exit(1)


def _show(findings: "Findings") -> None:
    from frcnn_cli.output.tables import print_table

    totals = {"(images)": findings.images, "(without objects)": findings.images_without_objects}
    rows = [(name, *counts.values()) for name, counts in (*findings.boxes.items(), *totals.items())]
    print_table(("class", *findings.images), rows)
    if sizes := findings.box_sizes:
        sides = ", ".join(f"{side:g} ({share}%)" for share, side in sizes.percentiles.items())
        print(f"\nBox sides at an input of {sizes.input_side} pixels, by percentile: {sides}")
        print(f"Anchors: sides {sizes.anchor_sizes}, ratios {sizes.anchor_ratios}")
        print(f"An anchor fits {sizes.share_fitting:.1%} of the boxes at IoU 0.5")
    for line in findings.repairs or ["Labels: no repairs"]:
        print(printable(line))
    print(f"In more than one split: {counted(len(findings.duplicates), 'picture')}")
    for copies in findings.duplicates:
        print(printable(f"  {' = '.join(copies)}"))
