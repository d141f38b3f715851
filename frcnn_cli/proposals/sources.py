"""A dataset's proposals, image by image."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frcnn_cli import __version__
from frcnn_cli.files import cache_folder, write_file
from frcnn_cli.geometry import Array

ProposalSource = Callable[[Path], Array]
"""From an image's path to its ranked `[R, 4]` boxes."""


@dataclass(frozen=True)
class CachedSearch:
    """Searches each image once, whatever its name and whichever run or process asks."""

    mode: str

    def __call__(self, image: Path) -> Array:
        with image.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        kept = cache_folder() / "proposals" / f"{self.mode}-{__version__}" / f"{name}.npy"
        with suppress(OSError, ValueError, EOFError):  # Absent, or cut short by a crash.
            return np.load(kept)
        from frcnn_cli.proposals.search import selective_search

        boxes = selective_search(image, self.mode, threads=1)
        np.save(content := io.BytesIO(), boxes)
        with suppress(OSError):  # A full or read-only cache costs only time.
            write_file(kept, content.getbuffer(), durable=False)
        return boxes
