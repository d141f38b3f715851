"""Networks that turn each pooled region, `[R, size, size, C]`, into one vector."""

import torch
from torch import Tensor, nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbone import PretrainedPart, create_classifier
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.pyramid import convolution

CLASSIFIER_TAILS = {"vgg-fc": "pre_logits", "resnet-c5": "layer4"}


class RegionMlp(nn.Module):
    def __init__(self, channels: int, config: ModelConfig) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for _ in range(config.head.convolutions):
            self.convolutions.extend(convolution(channels, channels, 3, batch_norm=True))
            self.convolutions.append(nn.ReLU(inplace=True))
        layers: list[nn.Module] = []
        self.width = channels * config.pooling.size**2
        for depth, width in enumerate(config.head.widths):
            layers.append(nn.Linear(self.width, width))
            if config.head.layer_norm and depth == 0:
                layers.append(nn.LayerNorm(width))
            layers.append(nn.ReLU(inplace=True))
            self.width = width
        self.layers = nn.Sequential(*layers)

    def forward(self, regions: Tensor) -> Tensor:
        if self.convolutions:
            regions = self.convolutions(regions.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.layers(regions.flatten(1))


class ClassifierTail(PretrainedPart):
    """The layers that the backbone left out: VGG's fc6 and fc7, or ResNet's last stage."""

    def __init__(self, channels: int, config: ModelConfig, pretrained: bool) -> None:
        super().__init__()
        classifier = create_classifier(config.backbone.name, pretrained)
        self.layers = getattr(classifier, CLASSIFIER_TAILS[config.head.kind], None)
        if not list(self.parameters()):
            raise UsageError(
                f"'{config.backbone.name}' has no {config.head.kind} layers. "
                "The single-map preset takes any backbone."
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
