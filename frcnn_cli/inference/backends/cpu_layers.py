"""Faster stand-ins for a model's layers on the CPU."""

from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.machine import has_native_bfloat16
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.ssd import SSD
from frcnn_cli.models.heads.region_networks import RegionNetwork
from frcnn_cli.models.layers.blocks import layers_in, runs_in_order

WINOGRAD_CHANNELS = range(64, 257)
"""With fewer, the transforms cost more than they save. With more, the filters fill the memory."""
SSD_WINOGRAD_CHANNELS = range(64, 1025)
"""Half of SSD300's work is in a few wider layers, which repay that memory."""
INPUTS_PER_SLICE = 1792
"""About the deepest 1x1 convolution whose weights oneDNN still keeps in cache."""

_ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.Hardswish: "hardswish", nn.ReLU6: "hardtanh"}
_ACTIVATION_SETTINGS = {"hardtanh": [0.0, 6.0]}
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
        self.weight, self.bias = weight.detach(), bias
        self.geometry, self.activation = (*padding_stride_dilation, groups), activation

    def _packed(self, features: Tensor) -> Tensor:
        """In the layout that suits the first input, and no other: each is a copy in memory."""
        if not self.weight.is_mkldnn:
            plain = self.weight.contiguous(memory_format=torch.channels_last)
            self.weight = _onednn._reorder_convolution_weight(plain, *self.geometry, features.shape)
        return self.weight

    def forward(self, features: Tensor) -> Tensor:
        activation = self.activation, _ACTIVATION_SETTINGS.get(self.activation, []), ""
        return _onednn._convolution_pointwise.default(
            features, self._packed(features), self.bias, *self.geometry, *activation
        )

    def add_and_rectify(self, features: Tensor, total: Tensor) -> Tensor:
        """`relu(total + self(features))`, written over `total`."""
        operands = (total, features, self._packed(features), self.bias, *self.geometry)
        return _onednn._convolution_pointwise_.binary(*operands, "add", 1.0, "relu", [], "")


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
    def suits(conv: nn.Conv2d, activation: str, channels: range = WINOGRAD_CHANNELS) -> bool:
        shape = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
        return (
            shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
            and conv.in_channels in channels
            and conv.out_channels >= channels.start
            and activation in ("none", "relu")
            and conv.weight.dtype == torch.float32  # Its transforms would magnify 16 bits' errors.
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.convolve(features)


class ResidualBlock(nn.Module):
    """A ResNet's block, with each ReLU and the sum done inside a convolution."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        *first, last = (layer for layer in block.children() if type(layer) is nn.Conv2d)
        self.branch = nn.Sequential(*(_fast_conv(conv, "relu") for conv in first))
        self.last, self.downsample = _fast_conv(last, "none"), block.downsample or nn.Identity()

    @staticmethod
    def suits(block: nn.Module) -> bool:
        """torchvision's and timm's, with their norms folded and nothing added."""
        kind = type(block)
        if not kind.__module__.endswith("models.resnet"):
            return False
        layers = (layer for name, layer in block.named_children() if name != "downsample")
        return (
            kind.__name__ in ("BasicBlock", "Bottleneck")
            and all(type(layer) in (nn.Conv2d, nn.ReLU, nn.Identity) for layer in layers)
            and any(type(layer) is nn.ReLU for layer in block.children())
        )

    def forward(self, features: Tensor) -> Tensor:
        hidden, shortcut = self.branch(features), self.downsample(features)
        if isinstance(self.last, PackedConv):
            # Only a stage's first block is given a map that others read, and it downsamples.
            return self.last.add_and_rectify(hidden, shortcut)
        return self.last(hidden).add_(shortcut).relu_()


def _fast_conv(conv: nn.Conv2d, activation: str, channels: range = WINOGRAD_CHANNELS) -> nn.Module:
    if WinogradConv.suits(conv, activation, channels):
        return WinogradConv(conv, activation)
    spacing = (conv.padding, conv.stride, conv.dilation)
    return PackedConv(conv.weight, conv.bias, conv.groups, spacing, activation)


def speed_up(model: DetectionModel) -> DetectionModel:
    """Swap the layers of a model whose norms are fused, in place."""
    has_onednn = torch.backends.mkldnn.is_available()
    if next(model.parameters()).dtype == torch.bfloat16 and not (
        has_onednn and has_native_bfloat16()
    ):
        return model
    networks = [part for part in model.modules() if isinstance(part, RegionNetwork)]
    on_regions = {layer for network in networks for layer in network.modules()}
    for parent, name, layer in layers_in(model) if has_onednn else ():
        if type(layer) is nn.Linear and layer in on_regions:
            setattr(parent, name, SlicedLinear(layer))
        elif ResidualBlock.suits(layer):
            setattr(parent, name, ResidualBlock(layer))
    on_large_maps = _on_large_maps(model) if isinstance(model, SSD) else set()
    for parent, name, layer in layers_in(model):
        if type(layer) is not nn.Conv2d or layer.padding_mode != "zeros":
            continue
        activation, follower = _activation_after(layer, parent)
        can_pack = has_onednn and not isinstance(layer.padding, str)
        channels = SSD_WINOGRAD_CHANNELS if layer in on_large_maps else WINOGRAD_CHANNELS
        if can_pack or WinogradConv.suits(layer, activation, channels):
            setattr(parent, name, _fast_conv(layer, activation, channels))
            if follower:
                setattr(parent, follower, nn.Identity())
    return model


def _on_large_maps(model: SSD) -> set[nn.Module]:
    """The backbone's layers, and the class predictors that read its maps."""
    predictors = list(model.get_submodule("head.classes").children())
    parts = [model.trunk, *predictors[: len(model.trunk.spec.strides)]]
    return {layer for part in parts for layer in part.modules()}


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
