"""Making several processes learn exactly as one would from their joined batches."""

from typing import Any

import torch
from torch import Tensor, nn


class _GroupMean(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total / torch.distributed.get_world_size()

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return _GroupMean.forward(_, *gradients)


class SharedBatchNorm(nn.BatchNorm2d):
    """Takes statistics over all processes' equal batches. torch's own cannot on the CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        values = input.float()
        own_variance, own_mean = torch.var_mean(values, dim=(0, 2, 3), correction=0)
        moments = torch.stack([own_mean.double(), own_variance + own_mean.double().square()])
        mean, mean_square = _GroupMean.apply(moments)
        mean, variance = mean.float(), (mean_square - mean.square()).float()
        count = torch.distributed.get_world_size() * values.numel() // len(mean)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum)
        gain = self.weight * torch.rsqrt(variance + self.eps)
        normalised = (values - mean[:, None, None]) * gain[:, None, None] + self.bias[:, None, None]
        return normalised.to(input.dtype)


def replicate(objective: nn.Module) -> nn.Module:
    for layer in objective.modules():
        if type(layer) is nn.BatchNorm2d:
            layer.__class__ = SharedBatchNorm
    # Subclasses, such as timm's, keep their own statistics, and all follow the leader's.
    return nn.parallel.DistributedDataParallel(objective, gradient_as_bucket_view=True)
