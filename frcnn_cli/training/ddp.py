"""DistributedDataParallel (DDP): several processes learn as one would from their joined batches."""

from typing import Any

import torch
from torch import Tensor, nn

from frcnn_cli.models.layers.blocks import layers_in


def mean_over_processes(values: Tensor) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    torch.distributed.all_reduce(total)
    return total / torch.distributed.get_world_size()


class _GroupMean(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        return mean_over_processes(values)

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return mean_over_processes(*gradients)


class CpuSyncBatchNorm(nn.BatchNorm2d):
    """Takes statistics over all processes' equal batches, which torch's can only on a GPU.

    It shares `norm`'s parameters and buffers.
    """

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__(norm.num_features, norm.eps, norm.momentum)
        for name, tensor in norm.state_dict(keep_vars=True).items():
            setattr(self, name, tensor)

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


def synchronise_batch_norms(model: nn.Module, device: torch.device) -> None:
    """Swap each plain batch norm that is in training mode for one that spans the process group.

    Subclasses stay, since timm's carry an activation that torch's conversion would drop. DDP
    gives them the main process's statistics.
    """
    convert = nn.SyncBatchNorm.convert_sync_batchnorm if device.type == "cuda" else CpuSyncBatchNorm
    for parent, name, layer in layers_in(model):
        if type(layer) is nn.BatchNorm2d and layer.training:
            setattr(parent, name, convert(layer))


def replicate(objective: nn.Module, device: torch.device) -> nn.Module:
    synchronise_batch_norms(objective, device)
    return nn.parallel.DistributedDataParallel(objective, gradient_as_bucket_view=True)
