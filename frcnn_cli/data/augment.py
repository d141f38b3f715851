"""Random views of a labelled image, each on a canvas of a given size."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.media.images import Size, load_picture

LEAST_VISIBLE = 0.3
"""An object cropped to less of its area than this is neither learnt nor called background."""

MOSAIC_SCALE = 0.65
"""How much smaller an image is shown where it shares the canvas with three others."""

_GREY = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Augmentation:
    canvas_scales: tuple[float, ...] = (3 / 4, 5 / 6, 11 / 12, 1.0, 13 / 12)
    """One is drawn per batch, as a factor on the model's input size."""
    zoom: tuple[float, float] = (0.85, 1.3)
    """Drawn per image. What then overflows the canvas is cropped at a random place."""
    stretch: float = 0.1
    colour: float = 0.2
    flip: float = 0.5
    """The share of images that are mirrored left to right."""
    vertical_flip: float = 0.0
    """The share that are mirrored top to bottom."""
    mosaic: float = 0.0
    """The share of canvases that show four images."""
    whole_images: bool = False
    """Size each batch's canvas to hold all its images uncropped, not to the dataset's median."""

    @property
    def most_enlargement(self) -> float:
        """The largest factor by which zoom and stretch lengthen a side."""
        return self.zoom[1] * math.exp(self.stretch / 2)


class View(NamedTuple):
    pixels: NDArray[np.uint8]  # [H, W, 3], no larger than the canvas
    boxes: NDArray[np.float64]  # [G, 4]
    recognisable: NDArray[np.bool_]  # [G]
    window: NDArray[np.float64]
    """What is shown, as a box in fractions of the image. A mirrored axis runs backwards."""


def quarters(canvas: Size, step: int, rng: np.random.Generator) -> list[tuple[Size, Size]]:
    """The corner and size of each part of a canvas, cut near its middle at multiples of `step`."""
    cuts = [step * max(1, round(side * rng.uniform(0.3, 0.7) / step)) for side in canvas]
    columns, rows = ([(0, cut), (cut, side - cut)] for cut, side in zip(cuts, canvas, strict=True))
    return [((x, y), (width, height)) for x, width in columns for y, height in rows]


def random_view(
    path: Path,
    boxes: NDArray[np.float64],
    scale: float,
    canvas: Size,
    recipe: Augmentation,
    rng: np.random.Generator,
) -> View:
    """The image at about `scale`, cropped to `canvas`, perhaps mirrored, and recoloured."""
    zoom = np.exp(rng.uniform(*np.log(recipe.zoom)))
    factors = scale * zoom * np.exp(rng.uniform(-0.5, 0.5) * recipe.stretch * np.array([1, -1]))
    image, size = load_picture(path, lambda _: float(factors.max()))
    scaled = np.maximum(1, np.round(size * factors)).astype(int)
    shown = np.minimum(scaled, canvas)
    corner = rng.integers(scaled - shown + 1)

    part = np.concatenate([corner, corner + shown]) * np.tile(image.size, 2) / np.tile(scaled, 2)
    window = part / np.tile(image.size, 2)
    image = image.resize(shown.tolist(), Image.Resampling.BILINEAR, tuple(part.tolist()))
    moved = boxes * np.tile(scaled / size, 2) - np.tile(corner, 2)
    boxes = moved.clip(0, np.tile(shown, 2))
    sides = boxes[:, 2:] - boxes[:, :2]
    visible = sides.prod(axis=1) / (moved[:, 2:] - moved[:, :2]).prod(axis=1)

    if rng.random() < recipe.flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        boxes[:, [0, 2]] = shown[0] - boxes[:, [2, 0]]
        window = window[[2, 1, 0, 3]]
    # No number is drawn where it is off, so that a seed gives such recipes the same views.
    if recipe.vertical_flip and rng.random() < recipe.vertical_flip:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        boxes[:, [1, 3]] = shown[1] - boxes[:, [3, 1]]
        window = window[[0, 3, 2, 1]]
    if recipe.colour:
        image = image.convert("RGB", _colour_matrix(recipe.colour, rng))
    recognisable = (visible >= LEAST_VISIBLE) & (sides >= 1).all(axis=1)
    return View(np.asarray(image), boxes, recognisable, window)


def _colour_matrix(strength: float, rng: np.random.Generator) -> tuple[float, ...]:
    """Brightness, contrast and saturation as one affine map, for a single pass over the pixels."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    linear = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _GREY)
    offset = np.full((3, 1), brightness * (1 - contrast) * 118)
    return tuple(np.hstack([linear, offset]).flatten().tolist())
