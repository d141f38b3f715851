"""SSD's default boxes (Liu et al., 2016, section 2.2)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from frcnn_cli.models.config import SsdConfig
from frcnn_cli.models.parts.anchor_generator import AnchorGrid, ShapeGenerator


@dataclass(frozen=True)
class DefaultBoxGrid(AnchorGrid):
    """`cell` is in shares of `frame`.

    A small object ties with every default box of one area that holds it, and rounding picks its
    match. Placing the boxes in shares, and only then scaling them, rounds as torchvision does.
    """

    frame: tuple[int, int]

    def at(self, index: Tensor) -> Tensor:
        return self.all()[index]

    def all(self) -> Tensor:
        x, y = (
            (torch.arange(count, device=self.cell.device) + self.offset) / (side / step)
            for count, side, step in zip(
                (self.columns, self.rows), self.frame, self.spacing, strict=True
            )
        )
        (left, top, right, bottom), (width, height) = self.cell.unbind(1), self.frame
        x, y = x[None, :, None], y[:, None, None]
        edges = (x + left) * width, (y + top) * height, (x + right) * width, (y + bottom) * height
        return torch.stack(torch.broadcast_tensors(*edges), dim=3).flatten(0, 2)


class DefaultBoxGenerator(ShapeGenerator):
    def __init__(self, config: SsdConfig) -> None:
        boxes = config.default_boxes
        super().__init__(boxes.shares, spread=config.takes_one_size and not boxes.steps)
        self.frame = config.frame

    def forward(
        self, level: int, rows: int, columns: int, stride: int, batch: Tensor
    ) -> AnchorGrid:
        grid = super().forward(level, rows, columns, stride, batch)
        return DefaultBoxGrid(grid.cell, rows, columns, grid.spacing, grid.offset, self.frame)
