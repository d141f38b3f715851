"""Anchors (Ren et al., 2017, section 3.1.1)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import AnchorConfig
from frcnn_cli.ops.anchors import anchors_at, cell_anchors


class AnchorGrid(NamedTuple):
    """The anchors of one map, numbered by row, column, ratio and size."""

    cell: Tensor  # one cell's anchors, around zero
    rows: int
    columns: int
    spacing: tuple[int, int]  # in pixels, along x and y
    offset: float

    def at(self, index: Tensor) -> Tensor:
        """`[..., 4]` for `[...]` numbers, so that inference never builds the whole grid."""
        return anchors_at(index, self.cell, self.columns, self.spacing, self.offset)

    def all(self) -> Tensor:
        """`[A, 4]`."""
        count = self.rows * self.columns * len(self.cell)
        return self.at(torch.arange(count, device=self.cell.device))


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
