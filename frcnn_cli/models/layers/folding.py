"""Frozen batch norm, folded into the convolution before it."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from frcnn_cli.models.layers.blocks import runs_in_order


class ScaledConv2d(nn.Conv2d):
    """A convolution and its frozen batch norm, as one pass over the feature map.

    The norm's gain stays apart from the weights, which thus keep the scale that they were
    pretrained at and learn at the usual rates.
    """

    gain: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__(**_geometry(conv))
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight.detach() * torch.rsqrt(norm.running_var + norm.eps)
        offset = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
        self.weight = conv.weight
        self.bias = nn.Parameter((norm.bias + offset * gain).detach())
        self.register_buffer("gain", gain.reshape(-1, 1, 1, 1))

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight * self.gain, self.bias)

    def baked(self) -> nn.Conv2d:
        """The same as a plain convolution, with the gain in its weights."""
        conv = nn.Conv2d(**_geometry(self))
        conv.weight = nn.Parameter(self.weight * self.gain, requires_grad=False)
        conv.bias = self.bias
        return conv


def _geometry(conv: nn.Conv2d) -> dict[str, Any]:
    """The arguments for a convolution like `conv`, with no storage for its weights."""
    names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation")
    return {name: getattr(conv, name) for name in (*names, "groups", "padding_mode")} | {
        "device": "meta"
    }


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


def fold_batch_norms(network: nn.Module, example: Tensor | None = None) -> None:
    """Fold each batch norm that directly follows a sibling convolution.

    Running `example` shows which those are. With none, only an `nn.Sequential` tells.
    """
    calls = [] if example is None else trace_calls(network, example)
    fed = {(conv, norm) for (conv, _, out), (norm, read, _) in pairwise(calls) if out is read}
    for parent in list(network.modules()):
        chained = example is None and runs_in_order(parent)
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            foldable = type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d) and norm.affine
            if foldable and (chained or (conv, norm) in fed):
                setattr(parent, conv_name, ScaledConv2d(conv, norm))  # type: ignore[arg-type]
                # timm's norm layers carry their activation.
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))
