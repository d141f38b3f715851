"""`frcnn selective-search`."""

import json
from typing import Annotated

import typer

from frcnn_cli.cli import options
from frcnn_cli.console import complain, counted, notice, printable, track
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
    from frcnn_cli.data.media.images import MAX_MEGAPIXELS, SUFFIXES, lift_pillow_limit
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.output.result_folder import list_inputs
    from frcnn_cli.workflows.selective_search import SearchJob

    lift_pillow_limit()
    images, complaints = list_inputs(sources, SUFFIXES, out)
    for complaint in complaints:
        complain(complaint)
    if not images:
        raise typer.Exit(1)
    folder, saved = out or new_run_folder("selective-search"), 0
    limit = max_megapixels or MAX_MEGAPIXELS
    job = SearchJob(folder, mode, seed, 0 if no_images else top, hierarchy, limit)
    for record in track(job.run(images), len(images), "Searching"):
        if isinstance(record, str):
            complain(record)
            continue
        summary = printable(f"{record['image']}: {counted(len(record['proposals']), 'proposal')}")
        print(json.dumps(record) if as_json else summary, flush=True)
        saved += 1
    notice(f"Saved the results of {counted(saved, 'image')} in {folder}")
    if complaints or saved < len(images):
        raise typer.Exit(1)
