"""The papers' two small classifiers, which timm lacks, padded to give a map of stride 16."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from frcnn_cli.models.io.zoo import download_checkpoint

ALEXNET_WEIGHTS = "alexnet-owt-7be5be79.pth"


class WithinChannelNorm(nn.Module):
    """Caffe's local response norm, over a 3x3 patch of each channel."""

    def forward(self, features: Tensor) -> Tensor:
        # In singles, since a square overflows a half.
        energy = F.avg_pool2d(features.float().square(), 3, 1, 1)
        return features * ((1 + 5e-5 * energy) ** -0.75).to(features.dtype)


def zf_layers() -> nn.Sequential:
    """Zeiler and Fergus's network. No ImageNet weights are published in a form that we load."""
    layers, inputs = nn.Sequential(), 3
    for outputs, kernel, stride in ((96, 7, 2), (256, 5, 2), (384, 3, 1), (384, 3, 1), (256, 3, 1)):
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
        nn.init.kaiming_uniform_(conv.weight, a=1)
        layers.extend([conv, nn.ReLU(inplace=True)])
        if stride > 1:
            layers.extend([WithinChannelNorm(), nn.MaxPool2d(3, 2, 1)])
        inputs = outputs
    return layers


def _alexnet(pretrained: bool) -> torchvision.models.AlexNet:
    network = torchvision.models.alexnet()
    if pretrained:
        network.load_state_dict(torch.load(download_checkpoint(ALEXNET_WEIGHTS), weights_only=True))
    return network


def alexnet_layers(pretrained: bool) -> nn.Sequential:
    """conv1 to conv5 (Krizhevsky et al., 2012): `[N, 3, H, W]` to `[N, 256, H / 16, W / 16]`."""
    layers = _alexnet(pretrained).features[:-1]
    layers[0].padding, layers[2].padding, layers[5].padding = (5, 5), 1, 1
    return layers


def alexnet_fc(pretrained: bool) -> nn.Sequential:
    """fc6 and fc7, each with its dropout, from a 6x6 map to a 1x1 one."""
    _, fc6, relu6, drop6, fc7, relu7, _ = _alexnet(pretrained).classifier
    layers = OrderedDict(flatten=nn.Flatten(), fc6=fc6, relu6=relu6, drop6=drop6)
    layers.update(fc7=fc7, relu7=relu7, drop7=nn.Dropout(), cell=nn.Unflatten(1, (-1, 1, 1)))
    return nn.Sequential(layers)
