"""The feature pyramid network (Lin et al., 2017)."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import PyramidConfig


def convolution(
    inputs: int, outputs: int, kernel: int, *, groups: int = 1, batch_norm: bool = False
) -> list[nn.Module]:
    conv = nn.Conv2d(
        inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=not batch_norm
    )
    return [conv, nn.BatchNorm2d(outputs)] if batch_norm else [conv]


class FeaturePyramid(nn.Module):
    """Gives every level the coarser levels' meaning, at one common width."""

    def __init__(self, channels: Sequence[int], config: PyramidConfig) -> None:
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

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = self.laterals[-1](maps[-1])
        if self.context is not None:
            merged = merged + self.context(maps[-1].mean(dim=(2, 3), keepdim=True))
        pyramid = [merged]
        for level in reversed(range(len(maps) - 1)):
            lateral = self.laterals[level](maps[level])
            merged = lateral + F.interpolate(merged, size=lateral.shape[2:], mode="nearest")
            pyramid.insert(0, merged)
        return [output(level) for output, level in zip(self.outputs, pyramid, strict=False)]


def _output_block(config: PyramidConfig) -> nn.Sequential:
    width, norm = config.width, config.batch_norm
    if not config.separable:
        return nn.Sequential(*convolution(width, width, 3, batch_norm=norm))
    return nn.Sequential(
        *convolution(width, width, 5, groups=width, batch_norm=norm),
        *convolution(width, width, 1, batch_norm=norm),
        nn.ReLU(inplace=True),
    )
