"""The `frcnn` command. Each command imports what it needs as it runs, so `--help` is quick."""

import gc
import signal
import sys
from typing import Annotated, Any

import typer

from frcnn_cli import __version__
from frcnn_cli.cli.bench import bench
from frcnn_cli.cli.data import data
from frcnn_cli.cli.detect import detect
from frcnn_cli.cli.evaluate import evaluate
from frcnn_cli.cli.export import export
from frcnn_cli.cli.help import SectionedCommand
from frcnn_cli.cli.models import models
from frcnn_cli.cli.selective_search import selective_search
from frcnn_cli.cli.train import train
from frcnn_cli.console import complain
from frcnn_cli.errors import FrcnnError, UsageError, is_out_of_memory
from frcnn_cli.machine import reuse_freed_memory

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(detect)
app.command()(train)
app.command("eval")(evaluate)
app.command()(export)
app.command("selective-search")(selective_search)
app.command()(models)
app.command()(bench)
app.add_typer(data, name="data")
for _command in (*app.registered_commands, *data.registered_commands):
    _command.cls = SectionedCommand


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


def _memory_advice(words: list[str], error: Exception) -> str:
    """Names only options that the command in `words` has."""
    command: Any = typer.main.get_command(app)
    for word in words:
        command = getattr(command, "commands", {}).get(word, command)
    has = {name for parameter in command.params for name in parameter.opts}
    remedies = {"--batch": "a smaller --batch or --size"}
    if any(name in str(error).lower() for name in ("cuda", "cudnn", "cublas", "mps backend")):
        remedies["--device"] = "--device cpu"
    tries = [remedy for option, remedy in remedies.items() if option in has]
    return f"Out of memory. Close other programs{''.join(f', or try {each}' for each in tries)}."


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind as after Ctrl-C.
    # A full collection amid the imports frees nothing, and costs one photo 4% of its time.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    try:
        app(prog_name="frcnn")
    except (FrcnnError, OSError) as error:
        complain(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        complain(_memory_advice(sys.argv[1:], error))
        sys.exit(1)
