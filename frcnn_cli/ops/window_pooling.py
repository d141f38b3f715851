"""RoI max pooling as plain gathers, for exports: few runtimes have ONNX's `MaxRoiPool`.

Windows may overlap without changing a maximum. So a table holds the maximum of every window of a
few sizes, and a bin is covered by a fixed number of the largest windows that fit in it.
"""

import math
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

MOST_WINDOW_SIDES = 4
"""The table holds the square of this many copies of the map."""


def windowed_max_pool(
    features: Tensor, regions: Tensor, size: int, stride: float, longest: float
) -> Tensor:
    """torchvision's `roi_pool`, channels last, for `[B, 5]` regions with sides up to `longest`."""
    images, _, height, width = features.shape
    borders = _borders(math.ceil(longest / stride) + 2, size)
    widest = int((borders[:, 1] - borders[:, 0]).max())
    taps = max(2, math.ceil(widest ** (1 / MOST_WINDOW_SIDES)))
    sides = [
        taps**power for power in range(MOST_WINDOW_SIDES) if power == 0 or taps**power < widest
    ]

    cells = features.permute(0, 2, 3, 1).flatten(0, 2)
    bands = _window_maxima(cells, sides, taps, width)
    table = torch.cat([each for band in bands for each in _window_maxima(band, sides, taps, 1)])

    x1, y1, x2, y2 = (regions[:, 1:] * (1 / stride) + 0.5).floor().long().unbind(1)
    by_length = torch.tensor(borders, device=regions.device)
    columns, across, has_columns = _cover(x1, x2, width, by_length, sides, taps)
    rows, down, has_rows = _cover(y1, y2, height, by_length, sides, taps)
    copy = down[:, :, None] * len(sides) + across[:, None]
    first_row = (copy * images + regions[:, :1, None].long()) * height
    maxima = (
        F.embedding((first_row + row[:, :, None]) * width + column[:, None], table)
        for row in rows
        for column in columns
    )
    filled = has_rows[:, :, None, None] & has_columns[:, None, :, None]
    return torch.where(filled, reduce(torch.maximum, maxima), 0)


def _borders(longest: int, size: int) -> np.ndarray:
    """`[length, 2, size]` starts and ends of bins, in Caffe's rounding, which runtimes vary on."""
    steps = np.arange(longest + 1, dtype=np.float32)[:, None] / np.float32(size)
    edges = steps * np.arange(size + 1, dtype=np.float32)
    return np.stack([np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])], axis=1).astype(np.int64)


def _window_maxima(cells: Tensor, sides: list[int], taps: int, step: int) -> list[Tensor]:
    """For each side, the maximum of that many `[cells, C]`, `step` apart, from each cell on.

    A window that leaves its row or image holds nonsense, and is never read.
    """
    places = torch.arange(cells.shape[0], device=cells.device)
    last = places.new_full((1,), cells.shape[0] - 1)
    maxima = [cells]
    for side in sides[:-1]:
        shifts = (torch.minimum(places + tap * side * step, last) for tap in range(1, taps))
        shifted = [F.embedding(index, maxima[-1]) for index in shifts]
        maxima.append(reduce(torch.maximum, shifted, maxima[-1]))
    return maxima


def _cover(
    start: Tensor, end: Tensor, cells: int, borders: Tensor, sides: list[int], taps: int
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Along one axis, `[B, size]` each: where a bin's windows start, which of `sides` they have,
    and whether the bin holds a cell."""
    limit = start.new_full((1,), cells)
    spans = F.embedding((end - start + 1).clamp(1, len(borders) - 1), borders.flatten(1))
    low, high = torch.minimum((start[:, None] + spans).clamp(min=0), limit).chunk(2, dim=1)
    kind, side = torch.zeros_like(low), torch.ones_like(low)
    for larger in sides[1:]:
        fits = high - low >= larger
        kind, side = kind + fits.long(), torch.where(fits, larger, side)
    starts = [torch.minimum(low + tap * side, high - side).clamp(min=0) for tap in range(taps)]
    return starts, kind, high > low
