"""Where the graph exported from a model file is kept for next time. Imports no torch."""

import hashlib
from pathlib import Path

from frcnn_cli import __version__
from frcnn_cli.files import cache_folder
from frcnn_cli.models.catalog import ModelFiles

MOST_GRAPHS = 20


def cached_graph_path(files: ModelFiles) -> Path:
    with files.file.open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256")
    # A checkpoint's name can decide its settings.
    digest.update(
        ascii((__version__, files.hints, files.is_checkpoint and files.file.name)).encode()
    )
    return cache_folder() / "graphs" / f"{digest.hexdigest()[:32]}.onnx"


def drop_oldest_graphs() -> None:
    graphs = (cache_folder() / "graphs").glob("*.onnx")
    for path in sorted(graphs, key=lambda path: -path.stat().st_mtime)[MOST_GRAPHS:]:
        path.unlink(missing_ok=True)
