"""Faster stand-ins for a model's layers on the CPU."""

from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.region_networks import RegionNetwork
from frcnn_cli.models.layers.blocks import layers_in, runs_in_order

LEAST_WINOGRAD_CHANNELS = 64
"""With fewer, the transforms cost more than the multiplications that they save."""
INPUTS_PER_SLICE = 1792
"""About the deepest 1x1 convolution whose weights oneDNN still keeps in cache."""

_ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.Hardswish: "hardswish"}
_POINTWISE = ((0, 0), (1, 1), (1, 1))
_onednn: Any = torch.ops.mkldnn
"""These operators are private, which is why pyproject.toml bounds torch from above."""


class PackedConv(nn.Module):
    """A convolution and its activation as one oneDNN call, with the weights laid out once."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        groups: int = 1,
        padding_stride_dilation: tuple[Any, ...] = _POINTWISE,
        activation: str = "none",
    ) -> None:
        super().__init__()
        self.weight, self.bias = weight.contiguous(memory_format=torch.channels_last), bias
        self.geometry, self.activation = (*padding_stride_dilation, groups), activation
        self._by_shape: dict[torch.Size, Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def _packed_for(self, shape: torch.Size) -> Tensor:
        """The best layout depends on the input's shape, but many shapes share one."""
        if shape not in self._by_shape:
            packed = _onednn._reorder_convolution_weight(self.weight, *self.geometry, shape)
            layout = _onednn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_shape[shape] = self._by_layout.setdefault(layout, packed)
        return self._by_shape[shape]

    def forward(self, features: Tensor) -> Tensor:
        weight = self._packed_for(features.shape)
        return _onednn._convolution_pointwise.default(
            features, weight, self.bias, *self.geometry, self.activation, [], ""
        )


class SlicedLinear(nn.Module):
    """A deep linear layer as a sum of 1x1 convolutions, whose kernels beat the BLAS."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.slices = nn.ModuleList(
            PackedConv(part[..., None, None], None if number else linear.bias)
            for number, part in enumerate(linear.weight.split(INPUTS_PER_SLICE, dim=1))
        )

    def forward(self, rows: Tensor) -> Tensor:
        parts = zip(self.slices, rows.split(INPUTS_PER_SLICE, dim=1), strict=True)
        sums = (conv(part.contiguous()[None, None].permute(0, 3, 1, 2)) for conv, part in parts)
        return reduce(Tensor.add_, sums)[0, :, 0].T


class WinogradConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: str) -> None:
        from frcnn_cli.ops.kernels import winograd  # Only now is numba worth its import.

        super().__init__()
        filters, groups = winograd.transform_filters(conv.weight), winograd.PATCH**2
        multiply: Any = partial(F.conv2d, weight=filters, groups=groups)
        if torch.backends.mkldnn.is_available():
            multiply = PackedConv(filters, groups=groups)
        bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
        self.convolve = partial(
            winograd.winograd_conv, multiply=multiply, bias=bias, relu=activation == "relu"
        )

    @staticmethod
    def suits(conv: nn.Conv2d, activation: str) -> bool:
        shape = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
        return (
            shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
            and min(conv.in_channels, conv.out_channels) >= LEAST_WINOGRAD_CHANNELS
            and activation in ("none", "relu")
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.convolve(features)


def speed_up(model: DetectionModel) -> DetectionModel:
    """Swap the layers of a model whose norms are fused, in place."""
    has_onednn = torch.backends.mkldnn.is_available()
    networks = [part for part in model.modules() if isinstance(part, RegionNetwork)]
    on_regions = {layer for network in networks for layer in network.modules()}
    for parent, name, layer in layers_in(model):
        if type(layer) is nn.Linear and layer in on_regions and has_onednn:
            setattr(parent, name, SlicedLinear(layer))
        if type(layer) is not nn.Conv2d or layer.padding_mode != "zeros":
            continue
        activation, follower = _activation_after(layer, parent)
        if WinogradConv.suits(layer, activation):
            setattr(parent, name, WinogradConv(layer, activation))
        elif has_onednn and not isinstance(layer.padding, str):
            spacing = (layer.padding, layer.stride, layer.dilation)
            setattr(
                parent,
                name,
                PackedConv(layer.weight, layer.bias, layer.groups, spacing, activation),
            )
        else:
            continue
        if follower:
            setattr(parent, follower, nn.Identity())
    return model


def _activation_after(layer: nn.Module, parent: nn.Module) -> tuple[str, str | None]:
    """The activation that alone reads `layer`, and its name in `parent`."""
    if runs_in_order(parent):
        children = list(parent.named_children())
        later = children[[child for _, child in children].index(layer) + 1 :]
        for name, child in later:
            if type(child) in _ACTIVATIONS:
                return _ACTIVATIONS[type(child)], name
            if not isinstance(child, nn.Identity):
                break
    return "none", None
