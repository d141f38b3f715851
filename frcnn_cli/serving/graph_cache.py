"""Graphs exported from model files, kept for next time. Imports no torch."""

import hashlib
import shutil
from pathlib import Path

from frcnn_cli import __version__
from frcnn_cli.exporting.mask_branch import branch_of, write_apart
from frcnn_cli.files import cache_folder, replacing
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.zoo import ModelFiles

MOST_GRAPHS = 20


class CachedGraph:
    """Its file's name tells whether it beats torch, so that finding out costs no loading."""

    def __init__(self, files: ModelFiles) -> None:
        with files.file.open("rb") as weights:
            digest = hashlib.file_digest(weights, "sha256")
        # A checkpoint's name can decide its settings.
        settings = (
            __version__,
            files.hints,
            files.overrides,
            files.is_checkpoint and files.file.name,
        )
        digest.update(ascii(settings).encode())
        self._favoured = cache_folder() / "graphs" / f"{digest.hexdigest()[:32]}.onnx"
        self._slower = self._favoured.with_suffix(".slower.onnx")

    def find(self, even_if_slower: bool) -> Path | None:
        paths = (self._favoured, self._slower) if even_if_slower else (self._favoured,)
        return next((path for path in paths if path.exists()), None)

    def store(self, graph: Path, config: ModelConfig) -> Path:
        path = self._favoured if config.favours_onnx else self._slower
        if config.masks:
            write_apart(graph, path)
        else:
            with replacing(path) as scratch:
                shutil.copyfile(graph, scratch)
        newest_first = sorted(path.parent.glob("*.onnx"), key=lambda each: -each.stat().st_mtime)
        for old in newest_first[MOST_GRAPHS:]:
            old.unlink(missing_ok=True)
            branch_of(old).unlink(missing_ok=True)
        return path
