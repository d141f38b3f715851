"""Rewriting a trained model for inference. It computes the same, and can no longer be saved."""

import torch

from frcnn_cli.models.backbones.base import PretrainedPart
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.layers.blocks import layers_in
from frcnn_cli.models.layers.folding import ScaledConv2d, fold_batch_norms


@torch.no_grad()
def fuse_norms(model: DetectionModel) -> DetectionModel:
    """Fold each batch norm into its convolution's weights, in place."""
    for part in [part for part in model.eval().modules() if isinstance(part, PretrainedPart)]:
        part.freeze_norms()
    fold_batch_norms(model)
    for parent, name, layer in layers_in(model):
        if isinstance(layer, ScaledConv2d):
            setattr(parent, name, layer.baked())
    model.eval().requires_grad_(False)
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def halve(model: DetectionModel, dtype: torch.dtype = torch.float16) -> DetectionModel:
    """Run the layers in half precision, in place. Anchors and box arithmetic stay in float32."""
    for layer in fuse_norms(model).modules():
        if list(layer.parameters(recurse=False)):
            layer.to(dtype)
    return model
