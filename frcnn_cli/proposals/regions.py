"""What the grouping knows of each first region: its box, area, histograms and neighbours."""

from typing import Any, NamedTuple

import numba
import numpy as np

from frcnn_cli.geometry import Array
from frcnn_cli.jit import kernel
from frcnn_cli.proposals.planes import filtered, gaussian

COLOUR_BINS = 25
SLOPE_BINS = 10
STEEPEST_SLOPE = 110
"""In grey levels a pixel: about the response to an edge from black to white."""
AXES = 4
"""Each gives two of the eight orientations: rising and falling."""
_BINS = COLOUR_BINS + AXES * 2 * SLOPE_BINS


class Regions(NamedTuple):
    boxes: Array  # [R, 4]
    areas: Array  # [R]
    colours: Array  # [R, 25 a channel], summing to 1
    textures: Array  # [R, 80 a channel], summing to 1
    neighbours: Array  # [pairs, 2]


class PixelBins:
    """Each pixel's bins of colour and texture, which no segmentation changes."""

    def __init__(self, planes: Array) -> None:
        smooth, slope = gaussian(1), gaussian(1, derivative=True)
        self.bins = _bins(planes, filtered(planes, slope, smooth), filtered(planes, smooth, slope))

    def describe(self, labels: Array) -> Regions:
        count = int(labels.max()) + 1
        counts = _count(self.bins, labels, count)
        colours = counts[..., :COLOUR_BINS]
        slopes = counts[..., COLOUR_BINS:].reshape(count, -1, 2, SLOPE_BINS).copy()
        # Where a slope rises, the falling orientation's response is zero, and the reverse.
        slopes[..., 0] += slopes.sum(axis=3)[..., ::-1]
        boxes, touching = _outline(labels, count)
        areas = colours[:, 0].sum(axis=1).astype(np.float32)
        return Regions(boxes, areas, _shares(colours), _shares(slopes), touching)


def _shares(counts: Array) -> Array:
    rows = counts.reshape(len(counts), -1).astype(np.float32)
    return rows / rows.sum(axis=1, keepdims=True)


@numba.njit(inline="always", fastmath=True)
def _slope_bin(slope: Any, axis: int) -> Any:
    steepness = min(np.int32(abs(slope) * np.float32(SLOPE_BINS / STEEPEST_SLOPE)), SLOPE_BINS - 1)
    return COLOUR_BINS + (2 * axis + (slope < 0)) * SLOPE_BINS + steepness


@kernel(nogil=True, fastmath=True)
def _bins(planes: Any, across: Any, down: Any) -> Any:
    """`[C, H, 1 + AXES, W]`. Gaussian derivatives steer: two of them give any orientation."""
    channels, height, width = planes.shape
    bins, diagonal = np.empty((channels, height, 1 + AXES, width), np.uint8), np.float32(0.5**0.5)
    for channel in range(channels):
        for y in range(height):
            values, dx, dy = planes[channel, y], across[channel, y], down[channel, y]
            out = bins[channel, y]
            for x in range(width):
                out[0, x] = values[x] * COLOUR_BINS >> 8
                out[1, x] = _slope_bin(dx[x], 0)
                out[2, x] = _slope_bin(dy[x], 1)
                out[3, x] = _slope_bin((dx[x] + dy[x]) * diagonal, 2)
                out[4, x] = _slope_bin((dx[x] - dy[x]) * diagonal, 3)
    return bins


@kernel(nogil=True)
def _count(bins: Any, labels: Any, regions: int) -> Any:
    channels, height, _, width = bins.shape
    counts = np.zeros((regions, channels, _BINS), np.int32)
    for y in range(height):
        for channel in range(channels):
            for x in range(width):
                region = labels[y, x]
                for kind in range(1 + AXES):
                    counts[region, channel, bins[channel, y, kind, x]] += 1
    return counts


@kernel(nogil=True)
def _outline(labels: Any, regions: int) -> Any:
    """The regions' boxes, and each pair of regions that touch."""
    height, width = labels.shape
    boxes = np.zeros((regions, 4), np.int32)
    boxes[:, 0], boxes[:, 1] = width, height
    seen, pairs, count = (
        np.eye(regions, dtype=np.bool_),
        np.empty((2 * labels.size, 2), np.int32),
        0,
    )
    for y in range(height):
        for x in range(width):
            own = labels[y, x]
            boxes[own, 0], boxes[own, 1] = min(boxes[own, 0], x), min(boxes[own, 1], y)
            boxes[own, 2], boxes[own, 3] = max(boxes[own, 2], x + 1), y + 1
            for other in (labels[y, max(x - 1, 0)], labels[max(y - 1, 0), x]):
                if not seen[own, other]:
                    seen[own, other] = seen[other, own] = True
                    pairs[count, 0], pairs[count, 1] = own, other
                    count += 1
    return boxes, pairs[:count].copy()
