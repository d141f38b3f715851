"""`frcnn selective-search`."""

import json
from typing import Annotated, Any

import typer

from frcnn_cli.cli import options
from frcnn_cli.console import counted, printable
from frcnn_cli.models.config import SearchMode


def selective_search(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Images, folders or patterns.")
    ],
    mode: Annotated[SearchMode, typer.Option(help="1, 8 or 80 hierarchies.")] = "fast",
    out: options.ResultFolder = None,
    no_images: options.NoImages = False,
    top: Annotated[int, typer.Option(min=1, help="How many boxes the picture shows.")] = 50,
    hierarchy: Annotated[
        bool, typer.Option("--hierarchy", help="Also picture the regions as they merge.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the ranking.")] = 0,
    as_json: options.Json = False,
    max_megapixels: options.MaxMegapixels = None,
) -> None:
    """Propose boxes that may hold objects, with no network; save JSON and a picture for each image.

    Example: frcnn selective-search photo.jpg --hierarchy
    """
    from frcnn_cli.data.media.images import lift_pillow_limit
    from frcnn_cli.workflows.selective_search import search_files

    def show(record: dict[str, Any]) -> None:
        summary = printable(f"{record['image']}: {counted(len(record['proposals']), 'proposal')}")
        print(json.dumps(record) if as_json else summary, flush=True)

    lift_pillow_limit()
    tally = search_files(
        sources,
        show,
        out=out,
        mode=mode,
        seed=seed,
        drawn=0 if no_images else top,
        hierarchy=hierarchy,
        max_megapixels=max_megapixels,
    )
    if tally.failed:
        raise typer.Exit(1)
