"""The feature pyramid network (Lin et al., 2017, section 3)."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import FpnConfig
from frcnn_cli.models.layers.blocks import convolution


class FeaturePyramidNetwork(nn.Module):
    """Gives every level the coarser levels' meaning, at one common width.

    Takes a `[N, channels[i], H_i, W_i]` map for each level, finest first, and gives
    `[N, width, H_i, W_i]` ones.
    """

    def __init__(self, channels: Sequence[int], config: FpnConfig) -> None:
        super().__init__()
        width, norm = config.width, config.batch_norm
        self.laterals = nn.ModuleList(
            nn.Sequential(*convolution(inputs, width, 1, batch_norm=norm)) for inputs in channels
        )
        levels = 1 if config.finest_only else len(channels)
        self.outputs = nn.ModuleList(_output_block(config) for _ in range(levels))
        self.context = nn.Conv2d(channels[-1], width, 1) if config.context else None
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=1)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Empties `maps`, so that each can be freed once it has been read."""
        merged = self.laterals[-1](coarsest := maps.pop())
        if self.context is not None:
            context = self.context(coarsest.mean(dim=(2, 3), keepdim=True))
            # Subtracted, since OpenCV fuses a sum into the convolution and then cannot broadcast.
            merged = merged - context.neg()
        levels: list[Tensor] = []
        for level in reversed(range(len(self.laterals))):
            if level < len(maps):
                lateral = self.laterals[level](maps.pop())
                merged = lateral.add_(F.interpolate(merged, size=lateral.shape[2:], mode="nearest"))
            if level < len(self.outputs):
                levels.insert(0, self.outputs[level](merged))
        return levels


def _output_block(config: FpnConfig) -> nn.Sequential:
    width, norm = config.width, config.batch_norm
    if not config.separable:
        return nn.Sequential(*convolution(width, width, 3, batch_norm=norm))
    return nn.Sequential(
        *convolution(width, width, 5, groups=width, batch_norm=norm),
        *convolution(width, width, 1, batch_norm=norm),
        nn.ReLU(inplace=True),
    )
