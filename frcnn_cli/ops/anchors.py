"""Anchors, computed from their index so that inference never builds the whole grid."""

from collections.abc import Sequence

import torch
from torch import Tensor


def cell_anchors(sizes: Sequence[float], ratios: Sequence[float], rounded: bool) -> Tensor:
    """One cell's zero-centred anchors, ordered by ratio (height over width), then size."""
    stretch = torch.tensor(ratios, dtype=torch.float32).sqrt()[:, None]
    side = torch.tensor(sizes, dtype=torch.float32)
    half = torch.stack([(1 / stretch * side).flatten(), (stretch * side).flatten()], dim=1) / 2
    anchors = torch.cat([-half, half], dim=1)
    return anchors.round() if rounded else anchors


def anchors_at(
    index: Tensor, cell: Tensor, columns: int, stride: tuple[float, float], offset: float
) -> Tensor:
    """The anchors numbered `index` (by row, column, cell anchor) on a map `columns` wide.

    `stride` is in pixels along x and y; `offset` places the centre within a cell.
    """
    place = index // len(cell)
    row = place // columns
    x = (place - row * columns + offset) * stride[0]
    y = (row + offset) * stride[1]
    return cell[index - place * len(cell)] + torch.stack([x, y, x, y], dim=-1)
