"""Layers that stand in for a model's own while it trains. They keep its state-dict keys."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.inference.fusing import layers_in

_NEED_THEIR_INPUT: dict[type, Callable[..., Tensor]] = {nn.SiLU: F.silu, nn.Hardswish: F.hardswish}


class InplaceIfFrozen(nn.Module):
    """An activation whose gradient needs its input, which working in place would have to copy."""

    def __init__(self, activation: Callable[..., Tensor]) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        return self.activation(input, inplace=not input.requires_grad)


def widen_single_columns(model: nn.Module) -> None:
    """In bfloat16, oneDNN gives a strided filter a wrong gradient from a map one cell wide.

    A further column of zeros is only more padding, and leaves the output as it is.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and layer.stride[1] == 2 and layer.kernel_size[1] % 2:
            layer.register_forward_pre_hook(_widened)


def _widened(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    return F.pad(inputs[0], (0, 1)) if inputs[0].shape[3] == 1 else None


def spare_activation_copies(model: nn.Module) -> None:
    for parent, name, layer in layers_in(model):
        if type(layer) in _NEED_THEIR_INPUT and layer.inplace:
            setattr(parent, name, InplaceIfFrozen(_NEED_THEIR_INPUT[type(layer)]))
