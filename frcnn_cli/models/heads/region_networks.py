"""Networks that turn each pooled region, `[R, size, size, C]`, into one vector."""

import torch
from torch import Tensor, nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbone import PretrainedPart
from frcnn_cli.models.classic_nets import alexnet_fc
from frcnn_cli.models.config import CLASSIC_BACKBONES, ModelConfig
from frcnn_cli.models.extractors import create_classifier
from frcnn_cli.models.pyramid import convolution

CLASSIFIER_TAILS = {"vgg-fc": "pre_logits", "resnet-c5": "layer4"}


def pooled_width(channels: int, config: ModelConfig) -> int:
    return channels * sum(side**2 for side in config.pooling.grids or [config.pooling.size])


class RegionMlp(nn.Module):
    def __init__(self, channels: int, config: ModelConfig) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for _ in range(config.head.convolutions):
            self.convolutions.extend(convolution(channels, channels, 3, batch_norm=True))
            self.convolutions.append(nn.ReLU(inplace=True))
        layers: list[nn.Module] = []
        self.width = pooled_width(channels, config)
        for depth, width in enumerate(config.head.widths):
            layers.append(nn.Linear(self.width, width))
            if config.head.layer_norm and depth == 0:
                layers.append(nn.LayerNorm(width))
            layers.append(nn.ReLU(inplace=True))
            if config.head.dropout:
                layers.append(nn.Dropout(config.head.dropout))
            self.width = width
        self.layers = nn.Sequential(*layers)

    def forward(self, regions: Tensor) -> Tensor:
        if self.convolutions:
            regions = self.convolutions(regions.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.layers(regions.flatten(1))


class ClassifierTail(PretrainedPart):
    """The layers that the backbone left out: fc6 and fc7, or ResNet's last stage."""

    def __init__(self, channels: int, config: ModelConfig, pretrained: bool) -> None:
        super().__init__()
        name, kind = config.backbone.name, config.head.kind
        self.layers = None
        if (name, kind) == ("alexnet", "alexnet-fc"):
            self.layers = alexnet_fc(pretrained)
        elif name not in CLASSIC_BACKBONES and kind in CLASSIFIER_TAILS:
            self.layers = getattr(create_classifier(name, pretrained), CLASSIFIER_TAILS[kind], None)
        if kind == "vgg-fc" and (dropout := getattr(self.layers, "drop", None)):
            dropout.p = config.head.dropout
        if not list(self.parameters()):
            raise UsageError(
                f"'{name}' has no {kind} layers. Without --preset, any backbone serves."
            )
        self._region_shape = (config.pooling.size, config.pooling.size, channels)
        if config.backbone.frozen_norms:
            self.freeze_norms()
        self.width = self.eval()(self.probe()).shape[1]

    def probe(self) -> Tensor:
        return torch.zeros(1, *self._region_shape)

    def forward(self, regions: Tensor) -> Tensor:
        assert self.layers is not None
        return self.layers(regions.permute(0, 3, 1, 2)).mean(dim=(2, 3))


def region_network(
    channels: int, config: ModelConfig, pretrained: bool
) -> RegionMlp | ClassifierTail:
    if config.head.kind == "mlp":
        return RegionMlp(channels, config)
    return ClassifierTail(channels, config, pretrained)
