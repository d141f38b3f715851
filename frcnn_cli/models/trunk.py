"""The layers that see the whole image: a backbone, and a neck if there is one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.backbones.base import Backbone
from frcnn_cli.models.backbones.convolutional import ConvolutionalBackbone
from frcnn_cli.models.backbones.extractors import is_plain_transformer
from frcnn_cli.models.backbones.transformer import TransformerBackbone
from frcnn_cli.models.config import BackboneConfig, DetectorConfig
from frcnn_cli.models.necks.fpn import FeaturePyramidNetwork
from frcnn_cli.models.structures import Features, FeatureSpec, Stages


def build_backbone(config: BackboneConfig, pretrained: bool) -> Backbone:
    kind = TransformerBackbone if is_plain_transformer(config) else ConvolutionalBackbone
    return kind(config, pretrained)


class Trunk(nn.Module):
    """Maps `[N, 3, H, W]` to the `Features` that `spec` describes."""

    def __init__(self, config: DetectorConfig, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone = build_backbone(config.backbone, pretrained)
        self.neck: nn.Module = nn.Identity()
        if config.neck:
            self.neck = FeaturePyramidNetwork(backbone.channels, config.neck)
        self.kept_maps = config.masks.backbone_levels if config.masks else 0
        self.spec = FeatureSpec(
            config.neck.width if config.neck else backbone.channels[0],
            config.map_strides,
            backbone.channels[-1],
            backbone.strides[-1],
            config.input,
        )

    def forward(self, batch: Tensor) -> Features:
        dtype = next(self.parameters(), batch).dtype
        stages = self.backbone(batch.to(dtype).contiguous(memory_format=torch.channels_last))
        last, kept = stages[-1], tuple(stages[: self.kept_maps])
        return Features(batch, self.neck(stages)[: len(self.spec.strides)], last, kept)

    def stages(self) -> Stages:
        return [("backbone", self.backbone.forward), ("pyramid", self.neck.forward)]


class ImagePyramidTrunk(Trunk):
    """Runs on the image at each of the input's scales, for a map of each (He et al., 2015, 4.1)."""

    def forward(self, batch: Tensor) -> Features:
        scales, usual = self.spec.input.scales, self.spec.input.short_side
        by_scale = {}
        for scale in scales:
            size = [side * scale // usual for side in batch.shape[2:]]
            by_scale[scale] = super().forward(F.interpolate(batch, size, mode="bilinear"))
        nearest = by_scale[min(scales, key=lambda scale: abs(scale - usual))]
        cells = [side // self.spec.backbone_stride for side in batch.shape[2:]]
        last = F.interpolate(nearest.backbone_output, cells, mode="bilinear")
        return Features(batch, [by_scale[scale].maps[0] for scale in scales], last)


def build_trunk(config: DetectorConfig, pretrained: bool) -> Trunk:
    return (ImagePyramidTrunk if config.input.scales else Trunk)(config, pretrained)
