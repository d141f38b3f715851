"""A few bytes that stay nearly the same when a picture is resized, saved again, flipped or turned.

Each value is the largest response to a random template over its eight flips and turns (max
filtering: Cahill, Iverson, Mixon and Packer, 2022). The distance between two sketches estimates
that between their pictures, and 32 such values cannot be turned back into one.

Model files hold sketches, so a change to anything here needs a new model format.
"""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SKETCH_LENGTH = 32
UNIT = 64
"""Steps of a stored value to one standard deviation of a response."""
_SIDE = 32
_MEAN_OF_MAX = 1.42
_LUMA_AND_CHROMA = np.array([[0.299, 0.587, 0.114], [0.25, -0.25, 0], [0.125, 0.125, -0.25]])


def fixed_noise(name: str, *shape: int) -> NDArray[np.float32]:
    """Nearly normal values that, unlike NumPy's, are the same in every version."""
    drawn = np.frombuffer(hashlib.shake_128(name.encode()).digest(4 * int(np.prod(shape))), "u1")
    return ((drawn.reshape(*shape, 4).sum(axis=-1) - 510.0) / 147.8).astype(np.float32)


def quantised(largest: NDArray[np.floating]) -> NDArray[np.int8]:
    return np.rint((largest - _MEAN_OF_MAX) * UNIT).clip(-127, 127).astype(np.int8)


@cache
def _templates() -> NDArray[np.float32]:
    noise = fixed_noise("picture", SKETCH_LENGTH, _SIDE, _SIDE, 3)
    turns = [np.rot90(each, k, (1, 2)) for each in (noise, noise[:, ::-1]) for k in range(4)]
    return np.stack(turns).reshape(8 * SKETCH_LENGTH, -1)


def picture_sketch(image: Image.Image) -> NDArray[np.int8]:
    """Of an RGB picture, whatever its brightness and contrast. All zero for a blank one."""
    bands = [band.convert("F") for band in image.split()]
    small = [band.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR) for band in bands]
    cells = np.stack([np.asarray(band) for band in small], axis=-1) @ _LUMA_AND_CHROMA.T
    cells -= cells.mean(axis=(0, 1))
    contrast = np.linalg.norm(cells)
    if contrast < 0.05 * _SIDE:
        return np.zeros(SKETCH_LENGTH, np.int8)
    responses = _templates() @ (cells / contrast).astype(np.float32).ravel()
    return quantised(responses.reshape(8, -1).max(axis=0))
