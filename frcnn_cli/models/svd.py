"""Truncated SVD (Girshick, 2015, 3.1): each fc layer becomes two thin ones, with no retraining."""

from collections.abc import Sequence

import torch
from torch import nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.region_networks import RegionNetwork

FullyConnected = nn.Linear | nn.Conv2d
LEAST_DEFAULT_RANK = 128


@torch.no_grad()
def truncate(model: DetectionModel, ranks: Sequence[int] = ()) -> None:
    """By default fc6 keeps a quarter of its rank and fc7 a sixteenth, as VGG-16's do."""
    networks = [part for part in model.modules() if isinstance(part, RegionNetwork)]
    if not networks or not all(map(_fully_connected, networks)):
        raise UsageError(
            "This model has no fully connected layers on regions for --svd to compress."
        )
    for network in networks:
        _truncate_layers(network, ranks)


def _fully_connected(network: RegionNetwork) -> list[tuple[str, nn.Module]]:
    layers = network.named_modules()
    return [(name, layer) for name, layer in layers if isinstance(layer, network.fully_connected)]


def _truncate_layers(network: RegionNetwork, ranks: Sequence[int]) -> None:
    layers = _fully_connected(network)
    if ranks and len(ranks) != len(layers):
        raise UsageError(f"--svd-ranks needs {len(layers)} numbers, one for each fc layer.")
    for depth, (name, layer) in enumerate(layers):
        assert isinstance(layer, FullyConnected)
        default = max(LEAST_DEFAULT_RANK, len(layer.weight) // (16 if depth else 4))
        network.set_submodule(name, _factored(layer, ranks[depth] if ranks else default))


def _factored(layer: FullyConnected, rank: int) -> nn.Sequential:
    weight = layer.weight.flatten(1)
    rank = min(rank, *weight.shape)
    # U from the small Gram matrix: a full SVD of VGG's fc6 would take minutes.
    basis = torch.linalg.eigh((weight @ weight.T).double()).eigenvectors[:, -rank:].float()
    first: FullyConnected
    second: FullyConnected
    if isinstance(layer, nn.Linear):
        first, second = nn.Linear(layer.in_features, rank, False), nn.Linear(rank, len(weight))
    else:
        first = nn.Conv2d(layer.in_channels, rank, layer.kernel_size[0], bias=False)
        second = nn.Conv2d(rank, len(weight), 1)
    first.weight.copy_((basis.T @ weight).view_as(first.weight))
    second.weight.copy_(basis.reshape(second.weight.shape))
    second.bias = layer.bias
    return nn.Sequential(first, second)
