"""Stand-in pictures, for checks and timings that have no photo to hand."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def clouds(width: int, height: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Noise with detail at every scale, like a photo's, so that few scores tie."""
    grids = (rng.integers(256, size=(cells, cells, 3), dtype=np.uint8) for cells in (4, 16, 128))
    layers = [np.asarray(Image.fromarray(grid).resize((width, height))) for grid in grids]
    return np.mean(layers, axis=0).astype(np.uint8)


def save_stand_in(folder: Path) -> Path:
    path = folder / "stand-in.jpg"
    Image.fromarray(clouds(640, 480, np.random.default_rng(0))).save(path, quality=90)
    return path
