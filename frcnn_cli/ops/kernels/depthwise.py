"""A depthwise convolution's filter gradient on the CPU. oneDNN has no kernel wider than three."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.jit import kernel
from frcnn_cli.ops.kernels.threads import share_threads


@kernel(fastmath=True, parallel=True)
def _filter_gradient(features: Any, gradient: Any, stride: int, side: int) -> Any:
    images, rows, columns, channels = gradient.shape
    sums = np.zeros((images, side, side, channels), np.float32)
    for job in numba.prange(images * side):
        image, down = divmod(np.int64(job), side)
        for row in range(rows):
            y = row * stride + down - side // 2
            if not 0 <= y < features.shape[1]:
                continue
            for column in range(columns):
                pull = gradient[image, row, column]
                for across in range(side):
                    x = column * stride + across - side // 2
                    if 0 <= x < features.shape[2]:
                        cell, total = features[image, y, x], sums[image, down, across]
                        for k in range(channels):
                            total[k] += cell[k] * pull[k]
    return sums


class DepthwiseConv(torch.autograd.Function):
    """For square filters, padded by half their side."""

    @staticmethod
    def forward(
        context: Any, stride: int, features: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return F.conv2d(features, weight, bias, stride, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (features, weight), stride = context.saved_tensors, context.stride
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        side, (_, wants_features, _, wants_bias) = weight.shape[2], context.needs_input_grad
        to_features = torch.ops.aten.convolution_backward(
            gradient, features, weight, None, [stride] * 2, [side // 2] * 2, [1, 1], False, [0, 0],
            len(weight), [wants_features, False, False],
        )[0]  # fmt: skip
        share_threads()
        cells, pulls = (
            each.detach().permute(0, 2, 3, 1).contiguous().float() for each in (features, gradient)
        )
        sums = torch.from_numpy(_filter_gradient(cells.numpy(), pulls.numpy(), stride, side))
        to_bias = pulls.sum(dim=(0, 1, 2)) if wants_bias else None
        return None, to_features, sums.sum(dim=0).permute(2, 0, 1).unsqueeze(1), to_bias
