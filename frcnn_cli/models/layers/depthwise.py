"""A wide depthwise convolution that learns quickly on the CPU."""

import torch
from torch import Tensor, nn

from frcnn_cli.models.layers.blocks import layers_in
from frcnn_cli.models.layers.folding import ScaledConv2d
from frcnn_cli.ops.kernels.depthwise import DepthwiseConv


class DepthwiseConv2d(nn.Module):
    """Stands in for `conv`, with its very parameters under the same names."""

    gain: Tensor | None

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias, self.stride = conv.weight, conv.bias, conv.stride[0]
        self.register_buffer("gain", conv.gain if isinstance(conv, ScaledConv2d) else None)

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        side, stride = conv.kernel_size[0], conv.stride[0]
        shape = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.padding_mode)
        plain = shape == ((side,) * 2, (stride,) * 2, (side // 2,) * 2, (1, 1), "zeros")
        return plain and side > 3 and conv.groups == conv.in_channels == conv.out_channels

    def forward(self, features: Tensor) -> Tensor:
        weight = self.weight if self.gain is None else self.weight * self.gain
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        return DepthwiseConv.apply(self.stride, features.to(dtype), weight.to(dtype), self.bias)


def speed_up_depthwise(network: nn.Module) -> None:
    """Swap in `DepthwiseConv2d` wherever it suits, in a model that is only trained."""
    for parent, name, conv in layers_in(network):
        if (type(conv) is nn.Conv2d or type(conv) is ScaledConv2d) and DepthwiseConv2d.suits(conv):
            setattr(parent, name, DepthwiseConv2d(conv))
