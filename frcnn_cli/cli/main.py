"""The `frcnn` command. Each command imports what it needs as it runs, so `--help` is quick."""

import re
import signal
import sys
from typing import Annotated

import typer

from frcnn_cli import __version__
from frcnn_cli.cli.bench import bench
from frcnn_cli.cli.data import data
from frcnn_cli.cli.detect import detect
from frcnn_cli.cli.evaluate import evaluate
from frcnn_cli.cli.export import export
from frcnn_cli.cli.models import models
from frcnn_cli.cli.selective_search import selective_search
from frcnn_cli.cli.train import train
from frcnn_cli.console import complain
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.machine import reuse_freed_memory

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(detect)
app.command()(train)
app.command("eval")(evaluate)
app.command()(export)
app.command("selective-search")(selective_search)
app.command()(models)
app.command()(bench)
app.add_typer(data, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"frcnn {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Detect objects with the R-CNN family: run, train, measure and export.

    Example: frcnn detect photo.jpg
    """
    reuse_freed_memory()


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind as after Ctrl-C.
    try:
        app(prog_name="frcnn")
    except (FrcnnError, OSError) as error:
        complain(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except (MemoryError, RuntimeError) as error:
        # By its words, since torch's own class would need torch imported.
        if isinstance(error, RuntimeError) and not re.search(
            "(out of|allocate) memory", str(error)
        ):
            raise
        complain("Out of memory. Try a smaller --batch or --size.")
        sys.exit(1)
