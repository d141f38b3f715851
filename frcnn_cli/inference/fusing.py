"""Rewriting a trained model for inference. It computes the same, and can no longer be saved."""

from collections.abc import Iterator

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from frcnn_cli.models.folding import ScaledConv2d
from frcnn_cli.models.network import Network


def layers_in(model: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Module]]:
    """Every layer with its parent and its name there. Layers may be replaced on the way."""
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            yield parent, name, layer


@torch.no_grad()
def fuse_norms(model: Network) -> Network:
    """Fold each batch norm into its convolution's weights, in place."""
    model.eval().requires_grad_(False)
    if not model.backbone.frozen_norms:
        model.backbone.freeze_norms()
    for parent, name, layer in layers_in(model):
        if isinstance(parent, nn.Sequential) and isinstance(layer, nn.BatchNorm2d):
            place = list(parent).index(layer) - 1
            if place >= 0 and type(conv := parent[place]) is nn.Conv2d:
                parent[place] = fuse_conv_bn_eval(conv, layer)
                setattr(parent, name, getattr(layer, "act", nn.Identity()))
        elif isinstance(layer, ScaledConv2d):
            layer.bake()
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def halve(model: Network) -> Network:
    """Run the layers in half precision, in place. Anchors and box arithmetic stay in float32."""
    fuse_norms(model)
    for layer in model.modules():
        if list(layer.parameters(recurse=False)):
            layer.half()
    model.layer_dtype = torch.half
    return model
