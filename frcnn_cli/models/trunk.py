"""The convolutions that see the whole image."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from frcnn_cli.models.backbone import Backbone
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.pyramid import FeaturePyramid


class Features(NamedTuple):
    maps: list[Tensor]
    """One for each of the configuration's `map_strides`, or for each scale of the image."""
    top: Tensor
    """The backbone's last map, or what a head has made of it."""


class Trunk(nn.Module):
    def __init__(self, config: ModelConfig, pretrained: bool) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config.backbone, pretrained)
        self.pyramid: nn.Module = nn.Identity()
        self.channels = self.backbone.channels[0]
        if config.pyramid:
            self.pyramid = FeaturePyramid(self.backbone.channels, config.pyramid)
            self.channels = config.pyramid.width

    def extract(self, batch: Tensor) -> Features:
        stages = self.backbone(batch.contiguous(memory_format=torch.channels_last))
        return Features(self.pyramid(stages)[: len(self.config.map_strides)], stages[-1])
