"""A picture as `[C, H, W]` planes from 0 to 255: colour spaces and Gaussian filters."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from frcnn_cli.geometry import Array
from frcnn_cli.jit import kernel

RADIUS = 3


def planes_in(space: str, image: Image.Image) -> Array:
    if space == "I":
        return _bands(image.convert("L"))
    if space == "rgI":
        red, green, blue = _bands(image).astype(np.float32)
        gain = 255 / np.maximum(red + green + blue, 1)
        return np.stack([red * gain, green * gain, _bands(image.convert("L"))[0]]).astype(np.uint8)
    if space == "Lab":
        return _bands(_to_lab().apply(image))
    return _bands(image.convert("HSV"))[: len(space)]


def _bands(image: Image.Image) -> Array:
    """Only when split off do Lab's a and b have 128 for grey."""
    return np.stack([np.asarray(band) for band in image.split()])


@cache
def _to_lab() -> ImageCms.ImageCmsTransform:
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    # With no cache of the last pixel, threads can share it.
    return ImageCms.buildTransform(*profiles, "RGB", "LAB", flags=ImageCms.Flags.NOCACHE)


def gaussian(sigma: float, derivative: bool = False) -> Array:
    offsets = np.arange(-RADIUS, RADIUS + 1)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    return (taps / taps.sum() * (offsets / sigma**2 if derivative else 1)).astype(np.float32)


@kernel(nogil=True, fastmath=True)
def filtered(planes: Any, across: Any, down: Any) -> Any:
    """A separable filter, with the border pixels repeated."""
    channels, height, width = planes.shape
    out = np.zeros(planes.shape, np.float32)
    padded = np.empty(width + 2 * RADIUS, np.float32)
    line = padded[RADIUS:-RADIUS]
    for channel in range(channels):
        for y in range(height):
            line[:] = 0
            for tap, weight in enumerate(down):
                row = planes[channel, min(max(y + tap - RADIUS, 0), height - 1)]
                for x in range(width):
                    line[x] += weight * np.float32(row[x])
            padded[:RADIUS], padded[-RADIUS:] = line[0], line[-1]
            target = out[channel, y]
            for tap, weight in enumerate(across):
                shifted = padded[tap:]
                for x in range(width):
                    target[x] += weight * shifted[x]
    return out
