"""A network of Darknet's layers, computed as Darknet and OpenCV compute them."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import darknet as records
from frcnn_cli.models.config.darknet import DarknetLayer, channels_and_strides

NORM_EPS = 1e-6
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": lambda: nn.LeakyReLU(0.1, inplace=True),
    "relu": lambda: nn.ReLU(inplace=True),
    "logistic": nn.Sigmoid,
}


class PaddedMaxPool(nn.Module):
    """Pads by one less than its size, with the odd cell at the right and the bottom."""

    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self.size, self.stride = size, stride

    def forward(self, features: Tensor) -> Tensor:
        if self.size % 2 == 0 and self.size > self.stride:
            # A repeated border leaves each maximum as it is.
            features = torch.cat([features, features[:, :, -1:]], dim=2)
            features = torch.cat([features, features[:, :, :, -1:]], dim=3)
        return F.max_pool2d(features, self.size, self.stride, (self.size - 1) // 2)


class Reorg(nn.Module):
    """Meant to stack neighbouring cells, it reads its input's memory in another shape.

    Trained weights depend on that order.
    """

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, features: Tensor) -> Tensor:
        (_, channels, height, width), step = features.shape, self.stride
        misread = features.reshape(-1, channels * height // step**2, step, width, step)
        moved = misread.permute(0, 2, 4, 1, 3)
        return moved.reshape(-1, channels * step**2, height // step, width // step)


def _module(layer: DarknetLayer, inputs: int) -> nn.Module:
    match layer:
        case records.Convolutional(filters, size, stride, groups, batch_norm, activation):
            conv = nn.Conv2d(inputs, filters, size, stride, size // 2, 1, groups, not batch_norm)
            norms = [nn.BatchNorm2d(filters, NORM_EPS)] if batch_norm else []
            return nn.Sequential(conv, *norms, _ACTIVATIONS[activation]())
        case records.MaxPool(size, stride):
            return PaddedMaxPool(size, stride)
        case records.Upsample(stride):
            return nn.Upsample(scale_factor=stride)
        case records.Reorg(stride):
            return Reorg(stride)
        case records.Dropout(probability):
            return nn.Dropout(probability)
        case records.Shortcut(_, activation):
            return _ACTIVATIONS[activation]()
    return nn.Identity()


def _sum(last: Tensor, earlier: Tensor) -> Tensor:
    if last.shape[1] <= (width := earlier.shape[1]):
        return last + earlier[:, : last.shape[1]]
    return torch.cat([last[:, :width] + earlier, last[:, width:]], dim=1)


class DarknetLayers(nn.ModuleList):
    """Maps `[N, 3, H, W]` to the maps of its `Output` layers, from the finest."""

    def __init__(self, layers: Sequence[DarknetLayer]) -> None:
        inputs = [3, *(channels for channels, _ in channels_and_strides(layers))]
        super().__init__(map(_module, layers, inputs))
        self.records = layers
        self.read_again = {place for layer in layers for place in records.sources(layer)}

    def forward(self, features: Tensor) -> list[Tensor]:
        kept: dict[int, Tensor] = {}
        outputs = {}
        for place, (layer, module) in enumerate(zip(self.records, self, strict=True)):
            if isinstance(layer, records.Route):
                parts = [kept[each] for each in layer.layers]
                if layer.groups > 1:
                    parts = [part.chunk(layer.groups, dim=1)[layer.group] for part in parts]
                features = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
            elif isinstance(layer, records.Shortcut):
                features = _sum(features, kept[layer.layer])
            features = module(features)
            if isinstance(layer, records.Output):
                outputs[layer.level] = features
            if place in self.read_again:
                kept[place] = features
        return [outputs[level] for level in sorted(outputs)]
