"""Noticing that float16 has overflowed, which would otherwise read as "nothing found"."""

from typing import Any

import torch
from torch import Tensor, nn

from frcnn_cli.models.backbones.base import Backbone
from frcnn_cli.models.trunk import Trunk


class OverflowWatch:
    """Sums the backbone's last map and the output of each layer of the heads, with no wait.

    An infinity or a NaN in an earlier layer spreads to those, and float32 holds any finite sum.
    """

    def __init__(self, model: nn.Module) -> None:
        self._sums: list[Tensor] = []
        trunks = [part for part in model.modules() if isinstance(part, Trunk)]
        in_trunk = {layer for trunk in trunks for layer in trunk.modules()}
        for layer in model.modules():
            in_head = isinstance(layer, nn.Conv2d | nn.Linear) and layer not in in_trunk
            if in_head or isinstance(layer, Backbone):
                layer.register_forward_hook(self._add)

    def _add(self, _layer: nn.Module, _inputs: Any, output: Tensor | list[Tensor]) -> None:
        last = output if isinstance(output, Tensor) else output[-1]
        self._sums.append(last.sum(dtype=torch.float32))

    def reset(self) -> None:
        self._sums.clear()

    def all_finite(self) -> Tensor:
        """Of everything since `reset`, as a boolean on the device."""
        return torch.stack(self._sums).sum().isfinite()
