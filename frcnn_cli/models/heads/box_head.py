"""The layers that classify a pooled region and refine its box (Girshick, 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.region_networks import pooled_width, region_network


class Scored(NamedTuple):
    logits: Tensor  # [N, R, 1 + C]; the first is the background's, which has no box
    deltas: Tensor  # [N, R, C or 1, 4]
    hidden: Tensor  # [N, R, D], what the logits were computed from
    pooled: Tensor  # [N, R, P]

    def per_image(self, boxes: Tensor) -> "Scored":
        return Scored(*(tensor.unflatten(0, boxes.shape[:2]) for tensor in self))


def start_small(layer: nn.Linear | nn.Conv2d, deviation: float) -> None:
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)


class BoxHead(nn.Module):
    def __init__(self, channels: int, class_count: int, config: ModelConfig, pretrained: bool):
        super().__init__()
        self.regression = config.head.regression
        self.hidden = region_network(channels, config, pretrained)
        self.logits = nn.Linear(self.hidden.width + config.head.shortcut_width, 1 + class_count)
        start_small(self.logits, 0.01)
        if self.regression != "none":
            boxes = class_count if config.head.class_specific_boxes else 1
            pooled = self.regression == "pooled"
            width = pooled_width(channels, config) if pooled else self.hidden.width
            self.deltas = nn.Linear(width, 4 * boxes)
            start_small(self.deltas, 0.001)

    def forward(self, pooled: Tensor, shortcut: Tensor | None) -> Scored:
        """All images' regions in one axis."""
        hidden, pooled = self.hidden(pooled), pooled.flatten(1)
        if self.regression == "none":
            deltas = torch.zeros_like(hidden[:, :4])
        else:
            deltas = self.deltas(pooled if self.regression == "pooled" else hidden)
        if shortcut is not None:
            hidden = torch.cat([hidden, shortcut.flatten(1)], dim=1)
        logits = self.logits(hidden).float()
        return Scored(logits, deltas.float().unflatten(1, (-1, 4)), hidden, pooled)
