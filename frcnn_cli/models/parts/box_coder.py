"""Boxes as deltas from reference boxes (Girshick et al., 2014, appendix C)."""

from torch import Tensor

from frcnn_cli.models.config import BoxCoderConfig
from frcnn_cli.ops.boxes import decode, encode


class BoxCoder:
    """Boxes, deltas and references are all `[..., 4]`, and broadcast."""

    def __init__(self, config: BoxCoderConfig) -> None:
        self.weights = (config.shift_weight, config.growth_weight)

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        return encode(boxes, references, self.weights)

    def decode(self, deltas: Tensor, references: Tensor) -> Tensor:
        return decode(deltas, references, self.weights)
