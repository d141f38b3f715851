"""Networks that turn each pooled region, `[R, *shape]`, into one vector, `[R, width]`."""

import math

import torch
from torch import Tensor, nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones.base import PretrainedPart
from frcnn_cli.models.backbones.classic_nets import alexnet_fc
from frcnn_cli.models.backbones.extractors import create_classifier
from frcnn_cli.models.config import (
    CLASSIC_BACKBONES,
    BackboneConfig,
    ClassifierTailConfig,
    MlpConfig,
)
from frcnn_cli.models.layers.blocks import convolution

CLASSIFIER_TAILS = {"vgg-fc": "pre_logits", "resnet-c5": "layer4"}


class RegionNetwork(nn.Module):
    """`[R, *shape]` to `[R, width]`."""

    width: int
    fully_connected: tuple[type[nn.Module], ...] = (nn.Linear,)
    """The kinds of its layers that read a whole region."""


class RegionMlp(RegionNetwork):
    """New fully connected layers, such as FPN's two (Lin et al., 2017, section 4.2)."""

    def __init__(self, shape: tuple[int, ...], config: MlpConfig) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for _ in range(config.convolutions):
            self.convolutions.extend(convolution(shape[-1], shape[-1], 3, batch_norm=True))
            self.convolutions.append(nn.ReLU(inplace=True))
        layers: list[nn.Module] = []
        self.width = math.prod(shape)
        for depth, width in enumerate(config.widths):
            layers.append(nn.Linear(self.width, width))
            if config.layer_norm and depth == 0:
                layers.append(nn.LayerNorm(width))
            layers.append(nn.ReLU(inplace=True))
            if config.dropout:
                layers.append(nn.Dropout(config.dropout))
            self.width = width
        self.layers = nn.Sequential(*layers)

    def forward(self, regions: Tensor) -> Tensor:
        if self.convolutions:
            regions = self.convolutions(regions.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.layers(regions.flatten(1))


class ClassifierTail(RegionNetwork, PretrainedPart):
    """The layers that the backbone left out: fc6 and fc7, or ResNet's last stage."""

    def __init__(
        self,
        shape: tuple[int, ...],
        config: ClassifierTailConfig,
        backbone: BackboneConfig,
        pretrained: bool,
    ) -> None:
        super().__init__()
        name, kind = backbone.name, config.layers
        self.layers = None
        if (name, kind) == ("alexnet", "alexnet-fc"):
            self.layers = alexnet_fc(pretrained)
        elif name not in CLASSIC_BACKBONES and kind in CLASSIFIER_TAILS:
            self.layers = getattr(create_classifier(name, pretrained), CLASSIFIER_TAILS[kind], None)
        if kind == "vgg-fc":
            self.fully_connected = (nn.Conv2d,)  # timm's way.
            if dropout := getattr(self.layers, "drop", None):
                dropout.p = config.dropout
        if not list(self.parameters()):
            raise UsageError(
                f"'{name}' has no {kind} layers. Without --preset, any backbone serves."
            )
        self._region_shape = shape
        if backbone.frozen_norms:
            self.freeze_norms()
        self.width = self.eval()(self.probe()).shape[1]

    def probe(self) -> Tensor:
        return torch.zeros(1, *self._region_shape)

    def forward(self, regions: Tensor) -> Tensor:
        assert self.layers is not None
        return self.layers(regions.permute(0, 3, 1, 2)).mean(dim=(2, 3))
