"""The classifiers under SSD300 and SSDLite, each cut open for two maps."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torchvision
from torch import Tensor, nn
from torchvision.models.vgg import cfgs, make_layers

from frcnn_cli.models.heads.multibox import LITE_NORM_EPS

_POOL3, _POOL4, _POOL5 = 16, 23, 30
_LAST_STRIDED_BLOCK = 13


class TwoMaps(nn.ModuleList):
    def forward(self, images: Tensor) -> list[Tensor]:
        return [fine := self[0](images), self[1](fine)]


def vgg_maps(pretrained: Mapping[str, Tensor] | None) -> TwoMaps:
    """VGG-16's conv4_3, and its fc7 with the fc layers thinned (Liu et al., 2016, section 3).

    `pretrained` is the state of timm's classifier.
    """
    layers = make_layers(cfgs["D"])
    layers[_POOL3].ceil_mode = True
    fc6, fc7 = nn.Conv2d(512, 1024, 3, padding=6, dilation=6), nn.Conv2d(1024, 1024, 1)
    for conv in (*layers, fc6, fc7):
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    if pretrained:
        layers.load_state_dict({key: pretrained[f"features.{key}"] for key in layers.state_dict()})
        for conv, name, part in (
            (fc6, "fc1", np.s_[::4, :, ::3, ::3]),
            (fc7, "fc2", np.s_[::4, ::4]),
        ):
            weight, bias = (pretrained[f"pre_logits.{name}.{key}"] for key in ("weight", "bias"))
            conv.load_state_dict({"weight": weight[part], "bias": bias[::4]})
    thinned = nn.MaxPool2d(3, 1, 1), fc6, nn.ReLU(inplace=True), fc7, nn.ReLU(inplace=True)
    return TwoMaps([layers[:_POOL4], nn.Sequential(*layers[_POOL4:_POOL5], *thinned)])


def mobilenet_maps(reduced_tail: bool) -> TwoMaps:
    """torchvision's MobileNetV3-Large, read inside a block and at its end (Howard et al., 2019)."""
    norm = partial(nn.BatchNorm2d, eps=LITE_NORM_EPS)
    classifier = torchvision.models.mobilenet_v3_large(norm_layer=norm, reduced_tail=reduced_tail)
    blocks, place = classifier.features, _LAST_STRIDED_BLOCK
    expansion, rest = blocks[place].block[0], blocks[place].block[1:]
    return TwoMaps(
        [nn.Sequential(*blocks[:place], expansion), nn.Sequential(rest, *blocks[place + 1 :])]
    )
