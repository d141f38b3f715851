"""Hierarchical grouping: merge the two most similar neighbours, until one region is left."""

from typing import Any, NamedTuple

import numba
import numpy as np

from frcnn_cli.geometry import Array
from frcnn_cli.jit import kernel
from frcnn_cli.proposals.regions import Regions


class Hierarchy(NamedTuple):
    boxes: Array
    """Those of the first regions, and then one for each merge."""
    merges: Array
    """`[R - 1, 2]`: the second region goes into the first, which keeps its number."""


def group(regions: Regions, similarities: str) -> Hierarchy:
    """`similarities` has any of C, T, S and F: colour, texture, size and fill."""
    # The intersections of two histograms add up to that of both, end to end.
    wanted = {"C": regions.colours, "T": regions.textures}
    histograms = np.hstack(
        [rows if key in similarities else rows[:, :0] for key, rows in wanted.items()]
    )
    boxes, areas, pairs = (
        each.copy() for each in (regions.boxes, regions.areas, regions.neighbours)
    )
    return Hierarchy(
        *_group(boxes, areas, histograms, pairs, "S" in similarities, "F" in similarities)
    )


@numba.njit(inline="always")
def _enclosing(boxes: Any, a: int, b: int) -> tuple[int, int, int, int]:
    return (
        min(boxes[a, 0], boxes[b, 0]),
        min(boxes[a, 1], boxes[b, 1]),
        max(boxes[a, 2], boxes[b, 2]),
        max(boxes[a, 3], boxes[b, 3]),
    )


@kernel(nogil=True, fastmath=True)
def _group(boxes: Any, areas: Any, histograms: Any, pairs: Any, size: bool, fill: bool) -> Any:
    count, image = len(boxes), areas.sum()

    def similarity(a: int, b: int) -> float:
        shared = np.float32(0)
        for place in range(histograms.shape[1]):
            first, second = histograms[a, place], histograms[b, place]
            shared += first + second - abs(first - second)  # Twice the less, but it vectorises.
        x1, y1, x2, y2 = _enclosing(boxes, a, b)
        both = areas[a] + areas[b]
        gap = (x2 - x1) * (y2 - y1) - both
        return shared / 2 + size * (1 - both / image) + fill * (1 - gap / image)

    scores = np.array([similarity(pairs[pair, 0], pairs[pair, 1]) for pair in range(len(pairs))])
    found, merges = np.concatenate((boxes, boxes[1:])), np.empty((count - 1, 2), np.int32)
    met_at, live = np.full(count, -1), len(pairs)
    best = scores.argmax() if live else 0
    for merge in range(count - 1):
        a, b = pairs[best, 0], pairs[best, 1]
        merges[merge, 0], merges[merge, 1] = a, b
        share = areas[b] / (areas[a] + areas[b])
        for place in range(histograms.shape[1]):
            histograms[a, place] += share * (histograms[b, place] - histograms[a, place])
        areas[a] += areas[b]
        for side, value in enumerate(_enclosing(boxes, a, b)):
            boxes[a, side] = found[count + merge, side] = value

        # One sweep scores the new region's neighbours, drops repeats and finds the next best.
        met_at[a] = met_at[b] = merge
        pair, highest = 0, -1.0
        while pair < live:
            first, second = pairs[pair, 0], pairs[pair, 1]
            if (first == a) | (first == b) | (second == a) | (second == b):
                other = second if first in (a, b) else first
                if met_at[other] == merge:
                    live -= 1
                    pairs[pair, 0], pairs[pair, 1] = pairs[live, 0], pairs[live, 1]
                    scores[pair] = scores[live]
                    continue
                met_at[other], pairs[pair, 0], pairs[pair, 1] = merge, a, other
                scores[pair] = similarity(a, other)
            if scores[pair] > highest:
                best, highest = pair, scores[pair]
            pair += 1
    return found, merges
