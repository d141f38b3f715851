"""Random views of a labelled image, each on a canvas of a given size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.media.images import Size, load_picture
from frcnn_cli.data.rotation import (
    BLANK,
    FILLS_BOX,
    ROUNDED,
    affine,
    mapped_boxes,
    rotation_about,
    warp,
)
from frcnn_cli.geometry import Array, box_sides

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
    rotation: float = 0.0
    """In degrees, either way."""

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
    placement: Array
    """The 3x3 map from the image's pixels to the view's."""
    angle: float = 0.0
    """In degrees. A rotated view shows its `window` turned about the middle."""

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[0]


class Raster(Protocol):
    """An image of `size`, ready to be read at a resolution of `extent`."""

    size: Size
    extent: Size

    def resized(self, size: Size, part: Array) -> Image.Image:
        """`part` is a box within `extent`."""


RasterOpener = Callable[[Path, float], Raster]
"""Takes the share of the image's resolution that is needed."""


class WholeRaster:
    """Decoded at once, at `scale` or more of its size."""

    def __init__(self, path: Path, scale: float) -> None:
        self._image, self.size = load_picture(path, lambda _: scale)
        self.extent = self._image.size

    def resized(self, size: Size, part: Array) -> Image.Image:
        return self._image.resize(size, Image.Resampling.BILINEAR, tuple(part.tolist()))


def quarters(canvas: Size, step: int, rng: np.random.Generator) -> list[tuple[Size, Size]]:
    """The corner and size of each part of a canvas, cut near its middle at multiples of `step`."""
    cuts = [step * max(1, round(side * rng.uniform(0.3, 0.7) / step)) for side in canvas]
    columns, rows = ([(0, cut), (cut, side - cut)] for cut, side in zip(cuts, canvas, strict=True))
    return [((x, y), (width, height)) for x, width in columns for y, height in rows]


def random_view(
    path: Path,
    boxes: NDArray[np.float64],
    scale: float | Array,
    canvas: Size,
    recipe: Augmentation,
    rng: np.random.Generator,
    open_raster: RasterOpener = WholeRaster,
    focus: Array | None = None,
) -> View:
    """The image at about `scale`, cropped to `canvas`, perhaps turned and mirrored, and recoloured.

    The crop holds the box `focus` whole, or else as much of it as fits. No number is drawn for
    what is switched off, so that a seed's views outlast the addition of a new kind of change.
    """
    zoom = np.exp(rng.uniform(*np.log(recipe.zoom)))
    factors = scale * zoom * np.exp(rng.uniform(-0.5, 0.5) * recipe.stretch * np.array([1, -1]))
    raster = open_raster(path, float(factors.max()))
    scaled = np.maximum(1, np.round(raster.size * factors)).astype(int)
    shown, growth = np.minimum(scaled, canvas), scaled / raster.size
    if focus is None:
        corner = rng.integers(scaled - shown + 1)
    else:
        low, high = focus.reshape(2, 2) * growth
        corner = np.round(low + rng.random(2) * (high - shown - low)).astype(int)
        corner = corner.clip(0, scaled - shown)

    part = np.concatenate([corner, corner + shown]) * np.tile(raster.extent, 2) / np.tile(scaled, 2)
    window, placement = part / np.tile(raster.extent, 2), affine(growth, -corner)
    if angle := recipe.rotation and rng.uniform(-recipe.rotation, recipe.rotation):
        placement = rotation_about(shown / 2, angle) @ placement
        image = _rotated(raster, scaled, placement @ affine(1 / growth), shown)
        moved = mapped_boxes(boxes, placement, ROUNDED)
    else:
        image = raster.resized(tuple(shown.tolist()), part)
        moved = boxes * np.tile(growth, 2) - np.tile(corner, 2)
    boxes, recognisable = framed(moved, image.size)

    if rng.random() < recipe.flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        boxes[:, [0, 2]] = shown[0] - boxes[:, [2, 0]]
        window = window[[2, 1, 0, 3]]
        placement = affine(np.array([-1, 1]), shown * (1, 0)) @ placement
    if recipe.vertical_flip and rng.random() < recipe.vertical_flip:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        boxes[:, [1, 3]] = shown[1] - boxes[:, [3, 1]]
        window = window[[0, 3, 2, 1]]
        placement = affine(np.array([1, -1]), shown * (0, 1)) @ placement
    if recipe.colour:
        image = image.convert("RGB", _colour_matrix(recipe.colour, rng))
    return View(np.asarray(image), boxes, recognisable, window, placement, angle)


def framed(boxes: Array, size: Size) -> tuple[Array, NDArray[np.bool_]]:
    """`boxes` clipped to a view of `size`, and whether enough of each is left to learn from."""
    clipped = boxes.clip(0, np.tile(size, 2))
    sides = box_sides(clipped)
    visible = sides.prod(axis=1) / box_sides(boxes).prod(axis=1)
    return clipped, (visible >= LEAST_VISIBLE) & (sides >= 1).all(axis=1)


def _rotated(raster: Raster, scaled: Array, to_view: Array, shown: Array) -> Image.Image:
    """Resize all that the view will show of an image of size `scaled`, and then turn it."""
    needed = mapped_boxes(np.array([[0, 0, *shown]]), np.linalg.inv(to_view), FILLS_BOX)
    low, high = (needed.reshape(2, 2) + np.array([[-1], [2]])).clip(0, scaled).astype(int)
    part = np.concatenate([low, high]) * np.tile(raster.extent, 2) / np.tile(scaled, 2)
    image = raster.resized(tuple((high - low).tolist()), part)
    return warp(image, to_view @ affine(shift=low), tuple(shown.tolist()), BLANK)


def _colour_matrix(strength: float, rng: np.random.Generator) -> tuple[float, ...]:
    """Brightness, contrast and saturation as one affine map, for a single pass over the pixels."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    linear = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _GREY)
    offset = np.full((3, 1), brightness * (1 - contrast) * 118)
    return tuple(np.hstack([linear, offset]).flatten().tolist())
