"""`frcnn bench`."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frcnn_cli.cli import options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.console import notice
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.io.checkpoint_options import (
    CheckpointOptions,
    checkpoint_hints,
)

if TYPE_CHECKING:
    from frcnn_cli.serving.timing import Timing


@with_checkpoint_options
def bench(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Photos.", show_default="a 640x480 stand-in"),
    ] = None,
    model: options.Model = None,
    runs: Annotated[int, typer.Option(min=1, help="Timed runs; medians are shown.")] = 10,
    masks: Annotated[bool, typer.Option("--masks", help="Time the masks too.")] = False,
    as_json: options.Json = False,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Time a model on this machine, stage by stage.

    Example: frcnn bench photos/ --model coco-resnet50
    """
    from frcnn_cli.data.inputs import find_files
    from frcnn_cli.data.media.synthetic import save_stand_in
    from frcnn_cli.models.io.zoo import locate
    from frcnn_cli.serving.timing import time_model

    files = locate(model, checkpoint_hints(**checkpoint))
    notice(f"Model: {files.name}")
    images, complaints = find_files(sources or [])
    if complaints:
        raise FrcnnError(complaints[0])
    with tempfile.TemporaryDirectory() as folder:
        images = images or [save_stand_in(Path(folder))]
        for timing in time_model(files, device, engine, precision, images, runs, masks):
            if as_json:
                print(json.dumps({"model": files.name, **timing._asdict()}))
            else:
                _show(timing)


def _show(timing: "Timing") -> None:
    from frcnn_cli.output.tables import print_table

    speed = f"{1000 / timing.detect_ms:.1f} images/s, one at a time"
    print(f"\n{timing.engine}, {timing.precision}: {speed}")
    rows = timing.stages_ms | {"total": timing.detect_ms, "then: draw and encode": timing.draw_ms}
    print_table(("stage", "ms"), [(stage, f"{ms:.1f}") for stage, ms in rows.items()])
