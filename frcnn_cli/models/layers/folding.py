"""Frozen batch norm, folded into the convolution before it."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class ScaledConv2d(nn.Conv2d):
    """A convolution and its frozen batch norm, as one pass over the feature map.

    The norm's gain stays apart from the weights, which thus keep the scale that they were
    pretrained at and learn at the usual rates.
    """

    gain: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__(
            conv.in_channels,
            conv.out_channels,
            conv.kernel_size,  # type: ignore[arg-type]
            conv.stride,  # type: ignore[arg-type]
            conv.padding,  # type: ignore[arg-type]
            conv.dilation,  # type: ignore[arg-type]
            conv.groups,
            padding_mode=conv.padding_mode,
            device="meta",
        )
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight.detach() * torch.rsqrt(norm.running_var + norm.eps)
        offset = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
        self.weight = conv.weight
        self.bias = nn.Parameter((norm.bias + offset * gain).detach())
        self.register_buffer("gain", gain.reshape(-1, 1, 1, 1))

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight * self.gain, self.bias)

    def bake(self) -> None:
        """Become a plain convolution, with the gain in its weights."""
        self.weight = nn.Parameter(self.weight * self.gain, requires_grad=False)
        del self.gain
        self.__class__ = nn.Conv2d  # type: ignore[assignment]


def trace_calls(network: nn.Module, example: Tensor) -> list[tuple[nn.Module, Tensor, Tensor]]:
    """Run `example` and list each layer that owns parameters with its input and output."""
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda layer, args, out: calls.append((layer, args[0], out)))
        for layer in network.modules()
        if list(layer.parameters(recurse=False))
    ]
    with torch.no_grad():
        network.eval()(example)
    for hook in hooks:
        hook.remove()
    return calls


def fold_batch_norms(network: nn.Module, example: Tensor) -> None:
    """Fold each batch norm that directly follows a sibling convolution."""
    calls = trace_calls(network, example)
    fed = {(conv, norm) for (conv, _, out), (norm, given, _) in pairwise(calls) if out is given}
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            foldable = type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d) and norm.affine
            if foldable and (conv, norm) in fed:
                setattr(parent, conv_name, ScaledConv2d(conv, norm))  # type: ignore[arg-type]
                # timm's norm layers carry their activation.
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))
