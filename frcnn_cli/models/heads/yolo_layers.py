"""The layers that each YOLO puts between a classifier's maps and its predictions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import YoloLayersConfig
from frcnn_cli.models.layers.blocks import convolution

LEAK = 0.1


def _layer(inputs: int, outputs: int, kernel: int = 1) -> list[nn.Module]:
    return [*convolution(inputs, outputs, kernel, batch_norm=True), nn.LeakyReLU(LEAK, True)]


def _wide(inputs: int, outputs: int, config: YoloLayersConfig) -> list[nn.Module]:
    """A 3x3 convolution, or a depthwise 5x5 one on the narrower side of a 1x1."""
    if not config.separable:
        return _layer(inputs, outputs, 3)
    width = min(inputs, outputs)
    depthwise = convolution(width, width, 5, groups=width, batch_norm=True)
    narrowing = _layer(inputs, outputs) if inputs > outputs else []
    return [*narrowing, *depthwise, *_layer(width, outputs)]


def wide_layers(inputs: int, count: int, config: YoloLayersConfig) -> nn.Sequential:
    widths = [inputs] + [config.width] * (count - 1)
    return nn.Sequential(*(layer for each in widths for layer in _wide(each, config.width, config)))


class Passthrough(nn.Module):
    """YOLOv2's: the finer map's cells are stacked, four to one, beside the coarser map's."""

    def __init__(self, channels: list[int], config: YoloLayersConfig) -> None:
        super().__init__()
        (fine, coarse), narrow = channels, max(32, config.width // 16)
        self.coarse = wide_layers(coarse, config.depth, config)
        self.fine = nn.Sequential(*_layer(fine, narrow))
        self.merged = wide_layers(4 * narrow + config.width, 1, config)
        self.channels = [config.width]

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        fine = self.fine(maps[0])
        quarters = [fine[:, :, row::2, column::2] for row in (0, 1) for column in (0, 1)]
        return [self.merged(torch.cat([*quarters, self.coarse(maps[1])], dim=1))]


class TopDown(nn.Module):
    """YOLOv3's: each level is upsampled and joined to the next finer, which is half as wide."""

    def __init__(self, channels: list[int], config: YoloLayersConfig) -> None:
        super().__init__()
        self.channels = [config.width >> level for level in reversed(range(len(channels)))]
        self.bodies, self.branches, self.bridges = (nn.ModuleList() for _ in range(3))
        for level, (inputs, wide) in enumerate(zip(channels, self.channels, strict=True)):
            narrow, is_last = wide // 2, level == len(channels) - 1
            body = _layer(inputs + (0 if is_last else narrow), narrow)
            for _ in range(config.depth):
                body += _wide(narrow, wide, config) + _layer(wide, narrow)
            self.bodies.append(nn.Sequential(*body))
            self.branches.append(nn.Sequential(*_wide(narrow, wide, config)))
            if not is_last:
                self.bridges.append(nn.Sequential(*_layer(wide, narrow)))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        merged = self.bodies[-1](maps[-1])
        levels = [self.branches[-1](merged)]
        for level in reversed(range(len(self.bridges))):
            above = F.interpolate(self.bridges[level](merged), maps[level].shape[2:])
            merged = self.bodies[level](torch.cat([above, maps[level]], dim=1))
            levels.insert(0, self.branches[level](merged))
        return levels
