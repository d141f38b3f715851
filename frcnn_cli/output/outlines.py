"""A mask as polygons with few corners."""

from functools import reduce
from itertools import pairwise

import numpy as np
from contourpy import contour_generator

from frcnn_cli.geometry import Array
from frcnn_cli.masks import MaskPatch

TOLERANCE = 0.5
"""Pixels that an outline may stray: just over the steps of a straight, slanting edge."""
LEAST_SHARE, MOST_SHARE = 0.004, 0.02
"""Of the square root of a part's area: these bound that for large and for tiny parts."""


def outlines(patch: MaskPatch | None, tolerance: float = TOLERANCE) -> list[Array]:
    """`[P, 2]` for each connected part. A hole hangs from its rim by a cut of no width."""
    if patch is None or not patch.pixels.any():
        return []
    contours = contour_generator(z=np.pad(patch.pixels, 1), fill_type="OuterOffset")
    parts, starts, *_ = contours.filled(0.5, 2)
    corner = patch.x - 0.5, patch.y - 0.5
    rings = (
        [_simplified(points[a : b - 1], tolerance) for a, b in pairwise(offsets)]  # type: ignore[index, arg-type]
        for points, offsets in zip(parts, starts, strict=True)
    )
    return [joined(own) + corner for own in rings]


def joined(rings: list[Array]) -> Array:
    """One polygon that covers the same pixels, for the formats that have one for each object."""
    return reduce(_bridged, rings)


def _bridged(first: Array, second: Array) -> Array:
    """There and back between their nearest corners."""
    gaps = abs(first[:, None] - second).sum(axis=2)
    here, there = np.unravel_index(gaps.argmin(), gaps.shape)
    return np.concatenate([first[: here + 1], second[there:], second[: there + 1], first[here:]])


def _simplified(ring: Array, tolerance: float) -> Array:
    """Douglas and Peucker's method, splitting all the sides that stray too far at once."""
    x, y = ring.T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    tolerance = np.clip(tolerance, LEAST_SHARE * area**0.5, MOST_SHARE * area**0.5)
    points = np.append(x + 1j * y, x[0] + 1j * y[0])
    kept = np.zeros(len(points), bool)
    # Its extremes stay, so that the polygon has the mask's box.
    kept[[0, -1, x.argmin(), x.argmax(), y.argmin(), y.argmax()]] = True
    while True:
        corners, sides = np.flatnonzero(kept), np.cumsum(kept[:-1]) - 1
        start, along = points[corners[sides]], np.diff(points[corners])[sides]
        strays = abs(((points[:-1] - start) * along.conj()).imag) / abs(along).clip(min=1e-9)
        worst = np.maximum.reduceat(strays, corners[:-1])[sides]
        farthest = np.flatnonzero((strays == worst) & (strays > tolerance))
        if not len(farthest):
            return ring[kept[:-1]] if len(corners) > 4 else ring
        kept[farthest[np.unique(sides[farthest], return_index=True)[1]]] = True
