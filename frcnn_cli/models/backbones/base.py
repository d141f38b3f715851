"""What every backbone offers."""

from typing import Self

import torch
from torch import Tensor, nn

from frcnn_cli.models.layers.folding import fold_batch_norms

PROBE_SIDE = 128


class Backbone(nn.Module):
    """Maps `[N, 3, H, W]` to a list of `[N, channels[i], H / strides[i], W / strides[i]]`."""

    channels: list[int]
    strides: tuple[int, ...]


class PretrainedPart(nn.Module):
    """Layers taken from a classifier, which learn at a lower rate than new ones."""

    frozen_norms = False

    def probe(self) -> Tensor:
        """A small input, from which the layers' wiring can be learnt."""
        return torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE)

    def freeze_norms(self) -> None:
        """Fix the batch norms' statistics, and fold those that follow a convolution."""
        if not self.frozen_norms:
            self.frozen_norms = True
            fold_batch_norms(self, self.probe())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.modules():
            if self.frozen_norms and isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self
