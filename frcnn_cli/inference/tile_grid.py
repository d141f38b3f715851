"""Where an image's tiles lie: a pyramid whose tiles double in size, up to the whole image."""

import math
from typing import NamedTuple

import numpy as np

from frcnn_cli.data.media.images import Size
from frcnn_cli.geometry import Array
from frcnn_cli.models.io.info import Tiling

MOST_STRETCH = 1.25
"""An image this many tiles across is not cut."""


class Level(NamedTuple):
    """Tiles of one size, at every pair of a left and a top edge."""

    size: Size
    lefts: Array
    tops: Array

    @property
    def tiles(self) -> list[tuple[int, int, int, int]]:
        width, height = self.size
        lefts, tops = self.lefts.tolist(), self.tops.tolist()
        return [(x, y, x + width, y + height) for y in tops for x in lefts]

    def nearest_tiles(self, points: Array) -> Array:
        """For each of `[K, 2]` points, the box of the tile whose middle is nearest."""
        corners = [
            starts[np.searchsorted((starts[1:] + starts[:-1] + side) / 2, places)]
            for starts, side, places in zip(self[1:], self.size, points.T, strict=True)
        ]
        return np.tile(np.column_stack(corners), 2) + np.array([0, 0, *self.size])


def pyramid(size: Size, tiling: Tiling) -> list[Level]:
    """Finest first. The tiles lie as the image does: landscape or portrait."""
    width, height = tiling.sides if size[0] >= size[1] else tiling.sides[::-1]
    doublings = math.ceil(math.log2(max(size[0] / width, size[1] / height) / MOST_STRETCH))
    levels = []
    for level in range(1 + max(0, doublings)):
        (across, lefts), (down, tops) = (
            _cut(extent, side << level, tiling.overlap)
            for extent, side in zip(size, (width, height), strict=True)
        )
        levels.append(Level((across, down), lefts, tops))
    return levels


def _cut(extent: int, side: int, overlap: float) -> tuple[int, Array]:
    if extent <= MOST_STRETCH * side:
        return extent, np.zeros(1, int)
    count = 1 + math.ceil((extent - side) / (side * (1 - overlap)))
    return side, np.linspace(0, extent - side, count).round().astype(int)
