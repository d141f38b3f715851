"""Anchors (Ren et al., 2017, section 3.1.1)."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import AnchorConfig, Shapes
from frcnn_cli.ops.anchors import anchors_at, cell_anchors


@dataclass(frozen=True)
class AnchorGrid:
    """The anchors of one map, numbered by row, column, ratio and size."""

    cell: Tensor  # one cell's anchors, around zero
    rows: int
    columns: int
    spacing: tuple[float, float]  # in pixels, along x and y
    offset: float

    def at(self, index: Tensor) -> Tensor:
        """`[..., 4]` for `[...]` numbers, so that inference never builds the whole grid."""
        return anchors_at(index, self.cell, self.columns, self.spacing, self.offset)

    def all(self) -> Tensor:
        """`[A, 4]`."""
        count = self.rows * self.columns * len(self.cell)
        return self.at(torch.arange(count, device=self.cell.device))

    def cell_of(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The number of the cell that holds each of `[..., 2]` points, and where in it, 0 to 1."""
        x, y = points[..., 0] / self.spacing[0], points[..., 1] / self.spacing[1]
        column, row = x.floor().clamp(0, self.columns - 1), y.floor().clamp(0, self.rows - 1)
        return row.long() * self.columns + column.long(), torch.stack([x - column, y - row], dim=-1)


class AnchorGenerator(nn.Module):
    """Lays each level's anchors over a map."""

    cells: Tensor

    def __init__(self, config: AnchorConfig) -> None:
        super().__init__()
        self.config = config
        cells = [cell_anchors(sizes, config.ratios, config.rounded) for sizes in config.sizes]
        self.register_buffer("cells", torch.stack(cells), persistent=False)

    def forward(
        self, level: int, rows: int, columns: int, stride: int, batch: Tensor
    ) -> AnchorGrid:
        spacing = (stride, stride)
        if self.config.inferred_strides:
            spacing = (batch.shape[3] // columns, batch.shape[2] // rows)
        return AnchorGrid(self.cells[level], rows, columns, spacing, self.config.offset)


class ShapeGenerator(nn.Module):
    """Lays anchors of listed shapes on the centres of a map's cells.

    With `spread`, the cells divide the batch evenly, whatever the stride.
    """

    cells: Tensor

    def __init__(self, shapes: Shapes, spread: bool = False) -> None:
        super().__init__()
        self.spread, self.starts = spread, [0, *accumulate(map(len, shapes))]
        half = torch.tensor([shape for level in shapes for shape in level]).float() / 2
        self.register_buffer("cells", torch.cat([-half, half], dim=1), persistent=False)

    def forward(
        self, level: int, rows: int, columns: int, stride: int, batch: Tensor
    ) -> AnchorGrid:
        cell = self.cells[self.starts[level] : self.starts[level + 1]]
        if self.spread:
            spacing = (batch.shape[3] / columns, batch.shape[2] / rows)
            return AnchorGrid(cell, rows, columns, spacing, 0.5)
        return AnchorGrid(cell, rows, columns, (stride, stride), 0.5)
