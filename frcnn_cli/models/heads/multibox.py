"""SSD's layers: a chain of ever smaller maps, and predictors of their own on each."""

import math

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import SsdConfig
from frcnn_cli.models.heads.anchor_rows import AnchorRows, delta_rows
from frcnn_cli.models.layers.small_batch_norm import SmallBatchNorm2d
from frcnn_cli.models.structures import Features

LITE_NORM_EPS = 1e-3
FIRST_LENGTH = 20.0
BACKGROUND_ODDS = 20
"""Against all classes together, when training starts."""


class LearntLength(nn.Module):
    """L2 normalisation of each cell, and a scale for each channel (Liu et al., 2016, 3.1)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((channels,), FIRST_LENGTH))

    def forward(self, features: Tensor) -> Tensor:
        wide = features.float()  # A square overflows a half.
        unit = wide / (wide * wide).sum(dim=1, keepdim=True).clamp(min=1e-24).sqrt()
        return unit.to(features.dtype) * self.scale[:, None, None]


def _lite(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> list[nn.Module]:
    groups = inputs if kernel > 1 else 1
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return [conv, SmallBatchNorm2d(outputs, LITE_NORM_EPS), nn.ReLU6(inplace=True)]


def _extra(inputs: int, width: int, separable: bool, padded: bool) -> nn.Sequential:
    half = width // 2
    if separable:
        return nn.Sequential(*_lite(inputs, half), *_lite(half, half, 3, 2), *_lite(half, width))
    narrow = nn.Conv2d(inputs, half, 1)
    shrink = nn.Conv2d(half, width, 3, stride=2 if padded else 1, padding=int(padded))
    for conv in (narrow, shrink):
        nn.init.xavier_uniform_(conv.weight)
    return nn.Sequential(narrow, nn.ReLU(inplace=True), shrink, nn.ReLU(inplace=True))


class Multibox(nn.Module):
    def __init__(self, channels: list[int], config: SsdConfig, class_count: int) -> None:
        super().__init__()
        layers, widths = config.multibox, list(channels)
        self.first = LearntLength(widths[0]) if layers.normalised else nn.Identity()
        self.extras = nn.ModuleList()
        for number, width in enumerate(layers.extra_widths):
            padded = number < len(layers.extra_widths) - layers.unpadded
            self.extras.append(_extra(widths[-1], width, layers.separable, padded))
            widths.append(width)
        kernel = 1 if layers.separable else 3
        biases = [math.log(BACKGROUND_ODDS * class_count)] + [0.0] * class_count
        self.classes, self.boxes = nn.ModuleList(), nn.ModuleList()
        for width, anchors in zip(widths, map(len, config.shapes), strict=True):
            for branch, last in (
                (self.classes, AnchorRows(width, kernel, anchors, biases, 1)),
                (self.boxes, delta_rows(width, kernel, anchors)),
            ):
                hidden = _lite(width, width, 3) if layers.separable else []
                branch.append(nn.Sequential(*hidden, last))

    def forward(self, features: Features) -> list[tuple[Tensor, Tensor]]:
        maps = [self.first(features.maps[0]), *features.maps[1:]]
        for extra in self.extras:
            maps.append(extra(maps[-1]))
        predictors = zip(maps, self.classes, self.boxes, strict=True)
        return [(classes(level), boxes(level)) for level, classes, boxes in predictors]
