"""Arrays that are slow to compute from an image, kept for whichever run or process asks next."""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.files import cache_folder, write_file
from frcnn_cli.geometry import Array


def cached(folder: str, image: Path, compute: Callable[[Path], Array]) -> Array:
    """Kept by the image's content, so its name may change."""
    kept = cache_folder() / folder / f"{content_digest(image)}.npy"
    with suppress(OSError, ValueError, EOFError):  # Absent, or cut short by a crash.
        return np.load(kept)
    array = compute(image)
    np.save(content := io.BytesIO(), array)
    with suppress(OSError):  # A full or read-only cache costs only time.
        write_file(kept, content.getbuffer(), durable=False)
    return array
