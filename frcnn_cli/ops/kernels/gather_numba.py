"""The weighted gather's gradient on the CPU. torch's own first sorts every tap."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.jit import kernel


@kernel(fastmath=True, nogil=True)
def _scatter(gradient: Any, index: Any, weights: Any, table: Any) -> None:
    for row in range(len(index)):
        source = gradient[row]
        for tap in range(index.shape[1]):
            target, weight = table[index[row, tap]], weights[row, tap]
            for k in range(len(source)):
                target[k] += weight * source[k]


class WeightedGather(torch.autograd.Function):
    """Differentiable in the table only."""

    @staticmethod
    def forward(context: Any, table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        context.saved = (index, weights, table.shape)
        return F.embedding_bag(index, table.detach(), per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        index, weights, shape = context.saved
        table = gradients[0].new_zeros(shape)
        _scatter(gradients[0].contiguous().numpy(), index.numpy(), weights.numpy(), table.numpy())
        return table, None, None
