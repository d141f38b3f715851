"""The shapes that labelling tools draw, each as a box and an outline or pixels."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.labels import Box
from frcnn_cli.data.media.images import MAX_MEGAPIXELS, Size
from frcnn_cli.geometry import Array
from frcnn_cli.masks import MaskPatch

_FARTHEST = 1e9


class Shape(NamedTuple):
    box: Box
    outline: Array | None = None
    """`[P, 2]`."""
    patch: MaskPatch | None = None
    is_rotated: bool = False


def as_points(points: Any) -> Array:
    found = np.array(points, dtype=float)
    if found.ndim != 2 or found.shape[1] != 2 or not abs(found).max() < _FARTHEST:
        raise ValueError("expected points, each an x and a y")
    return found


def rectangle(points: Any) -> Shape:
    """From two opposite corners, or from all four at any angle."""
    if len(points) == 2:
        (x1, y1), (x2, y2) = (map(float, point) for point in points)
        if not math.hypot(x1, y1, x2, y2) < _FARTHEST:
            raise ValueError("a corner is no place in an image")
        return Shape((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)))
    corners = as_points(points)
    slant = abs(corners - np.roll(corners, 1, axis=0)).min(axis=1).max()
    return Shape(_bounds(corners), is_rotated=bool(slant > 0.01))


def rotated_rectangle(box: Box, degrees: float, pivot: tuple[float, float]) -> Shape:
    """Turned clockwise."""
    x1, y1, x2, y2 = box
    if not degrees:
        return rectangle([(x1, y1), (x2, y2)])
    corners = as_points([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    return rectangle(_turned(corners - pivot, math.radians(degrees)) + pivot)


def polygon(points: Any) -> Shape | str:
    if len(points) < 3:
        return "polygons of under three points"
    outline = as_points(points)
    return Shape(_bounds(outline), outline)


def ellipse(centre: Any, radii: Any, radians: float = 0) -> Shape:
    centre, radii = as_points([centre, radii])
    # With this many corners, no side strays a tenth of a pixel from the curve.
    count = 4 * math.ceil(np.clip(2 * math.sqrt(abs(radii).max()), 4, 256))
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    outline = _turned(np.column_stack([np.cos(angles), np.sin(angles)]) * radii, radians) + centre
    reach = np.linalg.norm(_turned(np.diag(radii), radians), axis=0)
    return Shape(_bounds(np.array([centre - reach, centre + reach])), outline)


def painted(x: int, y: int, pixels: NDArray[np.bool_], size: Size | None) -> Shape | str:
    """Pixels whose first lies at `x`, `y` in an image of this size."""
    if not size:
        raise ValueError("a mask needs the image's width and height")
    require_bounded(size)
    rows, columns = np.flatnonzero(pixels.any(axis=1)) + y, np.flatnonzero(pixels.any(axis=0)) + x
    rows, columns = (
        at[(at >= 0) & (at < side)] for at, side in ((rows, size[1]), (columns, size[0]))
    )
    if not (len(rows) and len(columns)):
        return "empty masks"
    x1, y1, x2, y2 = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
    patch = MaskPatch(x1, y1, pixels[y1 - y : y2 - y, x1 - x : x2 - x].copy())
    return Shape((x1, y1, x2, y2), patch=patch)


def require_bounded(size: Size) -> None:
    if size[0] * size[1] > MAX_MEGAPIXELS * 1e6:
        raise ValueError(f"its mask is above the limit of {MAX_MEGAPIXELS:g} megapixels")


def _turned(points: Array, radians: float) -> Array:
    cos, sin = math.cos(radians), math.sin(radians)
    return points @ np.array([[cos, sin], [-sin, cos]])


def _bounds(points: Array) -> Box:
    (x1, y1), (x2, y2) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return x1, y1, x2, y2
