"""The records of the layers in a Darknet `.cfg`. A layer is named by its place, from 0."""

from collections.abc import Sequence
from typing import Literal

from frcnn_cli.models.config.record import Record

DARKNET = "darknet"
"""The name of a backbone that is made of these layers."""

Activation = Literal["linear", "leaky", "relu", "logistic"]


class Convolutional(Record, frozen=True, tag="convolutional"):
    filters: int
    size: int
    stride: int = 1
    groups: int = 1
    batch_norm: bool = True
    activation: Activation = "leaky"


class MaxPool(Record, frozen=True, tag="maxpool"):
    size: int = 2
    stride: int = 2


class Route(Record, frozen=True, tag="route"):
    """Joins earlier layers' channels: of each, the share numbered `group` out of `groups`."""

    layers: tuple[int, ...]
    groups: int = 1
    group: int = 0


class Shortcut(Record, frozen=True, tag="shortcut"):
    """Adds an earlier layer to the last one, over the channels that both have."""

    layer: int
    activation: Activation = "linear"


class Upsample(Record, frozen=True, tag="upsample"):
    stride: int


class Reorg(Record, frozen=True, tag="reorg"):
    stride: int


class Dropout(Record, frozen=True, tag="dropout"):
    probability: float


class Output(Record, frozen=True, tag="output"):
    """Gives the last layer's map to the detector, as its `level`, counted from the finest."""

    level: int


DarknetLayer = Convolutional | MaxPool | Route | Shortcut | Upsample | Reorg | Dropout | Output


def sources(layer: DarknetLayer) -> tuple[int, ...]:
    """The layers that it reads by their place."""
    if isinstance(layer, Shortcut):
        return (layer.layer,)
    return layer.layers if isinstance(layer, Route) else ()


def channels_and_strides(layers: Sequence[DarknetLayer]) -> list[tuple[int, float]]:
    """Of each layer's map, for an RGB input."""
    maps: list[tuple[int, float]] = []
    channels, stride = 3, 1.0
    for layer in layers:
        match layer:
            case Convolutional():
                channels, stride = layer.filters, stride * layer.stride
            case MaxPool():
                stride *= layer.stride
            case Upsample():
                stride /= layer.stride
            case Reorg():
                channels, stride = channels * layer.stride**2, stride * layer.stride
            case Route():
                channels = sum(maps[each][0] // layer.groups for each in layer.layers)
                stride = maps[layer.layers[0]][1]
        maps.append((channels, stride))
    return maps
