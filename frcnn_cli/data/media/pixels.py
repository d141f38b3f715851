"""Pixels of any depth or mode, as 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.media.levels import Levels, levels_of
from frcnn_cli.errors import FrcnnError


def to_eight_bits(values: NDArray[Any], levels: Levels | None = None) -> NDArray[np.uint8]:
    """Scale `[H, W, ...]` between `levels`, by default its own. NaN is black."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        black, white = levels or levels_of(values)
        scaled = np.subtract(values, black, dtype=np.result_type(values.dtype, np.float32))
        scaled *= 255 / (white - black)
    return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round().astype(np.uint8)


def from_array(values: NDArray[Any]) -> Image.Image:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    colour = values.ndim == 3 and values.shape[2] in (3, 4)
    if not (colour or values.ndim == 2) or not values.size or values.dtype.kind not in "uifb":
        raise FrcnnError(
            f"Expected numbers shaped [H, W] or [H, W, 1, 3 or 4], not {values.dtype} "
            f"{list(values.shape)}."
        )
    if colour and values.shape[2] == 4:
        opaque = (values[..., 3] > 0).astype(np.uint8) * 255
        return Image.fromarray(np.dstack([to_eight_bits(values[..., :3]), opaque]))
    return Image.fromarray(to_eight_bits(values))


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = from_array(np.asarray(image))
    if image.has_transparency_data:
        # What lies under fully clear pixels is arbitrary, and no viewer shows it.
        visible = image.convert("RGBA").getchannel("A").point(lambda alpha: 255 * (alpha > 0))
        white = Image.new("RGB", image.size, "white")
        return Image.composite(image.convert("RGBA").convert("RGB"), white, visible)
    return image if image.mode == "RGB" else image.convert("RGB")
