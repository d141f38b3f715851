"""Graph segmentation (Felzenszwalb and Huttenlocher, 2004), which gives the first regions."""

from typing import Any

import numba
import numpy as np

from frcnn_cli.geometry import Array
from frcnn_cli.jit import kernel
from frcnn_cli.proposals.planes import filtered, gaussian

SIGMA = 0.8
STEPS_PER_LEVEL = 128
"""Weights are rounded down to this fraction of a grey level, so that counting sorts them."""
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_NO_EDGE = 2**16 - 1


class PixelGraph:
    """Each pixel tied to its eight neighbours. Sorted once, it serves any number of scales."""

    def __init__(self, planes: Array) -> None:
        _, self.height, self.width = planes.shape
        taps = gaussian(SIGMA)
        self.edges, self.ends = _sorted_edges(_weights(filtered(planes, taps, taps)))

    def segment(self, k: int) -> Array:
        """Each pixel's region, numbered from 0. A larger `k` gives larger regions."""
        return _segment(self.edges, self.ends, self.height, self.width, k)


@kernel(nogil=True, fastmath=True)
def _weights(planes: Any) -> Any:
    """`[H, direction, W]` distances in colour. A single plane counts as three."""
    channels, height, width = planes.shape
    weights = np.full((height, 4, width), _NO_EDGE, np.uint16)
    gain = np.float32(STEPS_PER_LEVEL * np.sqrt(3 / channels))
    squares = np.empty(width, np.float32)
    for y in range(height):
        for direction, (down, across) in enumerate(DIRECTIONS):
            if y + down == height:
                continue
            first, count = max(0, -across), width - abs(across)
            squares[:] = 0
            for plane in planes:
                here, there = plane[y, first:], plane[y + down, first + across :]
                for x in range(count):
                    squares[x] += (here[x] - there[x]) * (here[x] - there[x])
            target = weights[y, direction, first:]
            for x in range(count):
                target[x] = np.int32(np.sqrt(squares[x]) * gain)
    return weights


@kernel(nogil=True)
def _sorted_edges(weights: Any) -> Any:
    """The edges as `4 * pixel + direction`, lightest first, and where each weight's edges end."""
    height, _, width = weights.shape
    places = np.zeros(_NO_EDGE + 2, np.uint32)
    for weight in weights.ravel():
        places[weight + 1] += 1
    for weight in range(1, len(places)):
        places[weight] += places[weight - 1]
    edges = np.empty(weights.size, np.uint32)
    for y in range(height):
        for x in range(width):
            for direction in range(4):
                weight = weights[y, direction, x]
                edges[places[weight]] = 4 * (y * width + x) + direction
                places[weight] += 1
    return edges, places[:_NO_EDGE]


@numba.njit(inline="always")
def _root(parents: Any, pixel: Any) -> Any:
    root = parents[np.uint32(pixel)]
    while parents[root] != root:
        root = parents[root]
    parents[np.uint32(pixel)] = root
    return root


@numba.njit(inline="always")
def _join(parents: Any, sizes: Any, first: Any, second: Any) -> Any:
    large, small = (first, second) if sizes[first] >= sizes[second] else (second, first)
    parents[small] = large
    sizes[large] += sizes[small]
    return large


@kernel(nogil=True, error_model="numpy")
def _segment(edges: Any, ends: Any, height: int, width: int, k: int) -> Any:
    pixels = height * width
    steps = np.array([down * width + across for down, across in DIRECTIONS])
    parents, sizes = np.arange(pixels).astype(np.uint32), np.ones(pixels, np.int32)
    slack = np.float32(k * STEPS_PER_LEVEL)
    limits = np.full(pixels, slack)  # A component's heaviest edge, plus k over its size.
    borders, border_count, start = np.empty((len(edges), 2), np.uint32), 0, 0
    for weight, end in enumerate(ends):
        for edge in edges[start:end]:
            first = _root(parents, edge >> 2)
            second = _root(parents, (edge >> 2) + steps[edge & 3])
            if first == second:
                continue
            if weight < min(limits[first], limits[second]):
                joined = _join(parents, sizes, first, second)
                limits[joined] = np.float32(weight) + slack / np.float32(sizes[joined])
            elif min(sizes[first], sizes[second]) < k:
                borders[border_count, 0], borders[border_count, 1] = first, second
                border_count += 1
        start = end
    for border in range(border_count):
        first, second = _root(parents, borders[border, 0]), _root(parents, borders[border, 1])
        if first != second and min(sizes[first], sizes[second]) < k:
            _join(parents, sizes, first, second)

    numbers, labels, count = np.full(pixels, -1, np.int32), np.empty(pixels, np.uint32), 0
    for pixel in range(pixels):
        root = _root(parents, pixel)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        labels[pixel] = numbers[root]
    return labels.reshape(height, width)
