"""A dense head's last layer."""

from typing import Self

import torch
from torch import Tensor, nn

from frcnn_cli.models.heads.class_layers import ClassPairs, ClassSpecific, inherit_logits
from frcnn_cli.models.layers.blocks import normal_init


class AnchorRows(ClassSpecific):
    """Maps `[N, D, H, W]` to a row for each anchor, `[N, H, W, anchors, len(biases)]`, in float32.

    A row's first `shared` numbers belong to no class, and one for each class follows. `biases` is
    the row that training starts from.
    """

    def __init__(
        self, channels: int, kernel: int, anchors: int, biases: list[float], shared: int
    ) -> None:
        super().__init__()
        self.anchors, self.shared = anchors, shared
        self.logits = nn.Conv2d(channels, anchors * len(biases), kernel, padding=kernel // 2)
        normal_init(self.logits, 0.01)
        self.logits.bias = nn.Parameter(torch.tensor(biases * anchors))

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).permute(0, 2, 3, 1).float().unflatten(3, (self.anchors, -1))

    def inherited_state(self, source: Self, pairs: ClassPairs) -> dict[str, Tensor]:
        old = source.logits.state_dict()
        if len(old["bias"]) == self.anchors * self.shared:
            return {}
        return {
            f"logits.{name}": inherit_logits(new, old[name], pairs, self.anchors, self.shared)
            for name, new in self.logits.state_dict().items()
        }


def delta_rows(channels: int, kernel: int, anchors: int) -> AnchorRows:
    return AnchorRows(channels, kernel, anchors, [0.0] * 4, 4)
