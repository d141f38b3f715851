"""`frcnn detect`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import options
from frcnn_cli.console import complain, counted, notice, printable, track

if TYPE_CHECKING:
    from frcnn_cli.detections import Detections

MOST_TABLES = 10
"""With more images than this, each gets a line and not a table."""


def detect(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Image files, folders or patterns.")
    ],
    model: options.Model = None,
    score: Annotated[float, typer.Option(min=0, max=1, help="The lowest score to keep.")] = 0.5,
    classes: Annotated[str | None, typer.Option(help="Keep only these, as in dog,cat.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="The folder for results.", show_default="runs/detect-N"),
    ] = None,
    no_images: Annotated[bool, typer.Option("--no-images", help="Draw no pictures.")] = False,
    as_json: options.Json = False,
    max_megapixels: Annotated[
        float | None, typer.Option(min=0, help="Refuse larger images.", show_default="150")
    ] = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    class_names: options.ClassNames = None,
    size: options.Size = None,
    norm_eps: options.NormEps = None,
) -> None:
    """Find objects in images; save an annotated picture and a JSON file for each.

    Example: frcnn detect photos/ --classes dog,cat
    """
    from frcnn_cli.data.images import MAX_MEGAPIXELS, lift_pillow_limit
    from frcnn_cli.files import new_run_folder
    from frcnn_cli.inference.detect_job import detect_files, list_inputs
    from frcnn_cli.inference.detector import Detector

    lift_pillow_limit()
    wanted = None if classes is None else options.comma_list(classes)
    images, complaints = list_inputs(sources, out)
    detector = Detector(
        model,
        score=score,
        classes=wanted,
        device=device,
        engine=engine,
        hints=options.checkpoint_hints(class_names, size, norm_eps),
        max_megapixels=max_megapixels or MAX_MEGAPIXELS,
        expected_images=len(images),
    )
    notice(f"Model: {detector.name} ({detector.backend.description})")
    if score < (floor := detector.backend.info.config.output.score_floor):
        notice(f"This model reports no score below {floor:g}.")
    for complaint in complaints:
        complain(complaint)
    if not images:
        raise typer.Exit(1)

    folder, done = out or new_run_folder("detect"), 0
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = detect_files(detector, images, folder, pictures=not no_images)
    for outcome in track(outcomes, len(images), "Detecting"):
        if isinstance(outcome, str):
            complain(outcome)
            continue
        done += 1
        if as_json:
            print(json.dumps(outcome.record), flush=True)
        else:
            _show(outcome.record["image"], outcome.found, table=len(images) <= MOST_TABLES)
        if outcome.found.capped:
            notice(
                f"{outcome.record['image']} fills the model's detection limit; it may hold more."
            )
    notice(f"Saved the results of {counted(done, 'image')} in {folder}")
    if complaints or done < len(images):
        raise typer.Exit(1)


def _show(image: str, found: "Detections", table: bool) -> None:
    tally = ", ".join(f"{count} {label}" for label, count in Counter(found.labels).most_common())
    print(printable(f"{image}: {tally or 'nothing found'}"))
    if table and found:
        from frcnn_cli.output.tables import print_table

        rows = [(each.label, f"{each.score:.2f}", *map(round, each.box)) for each in found]
        print_table(("label", "score", "x1", "y1", "x2", "y2"), rows)
