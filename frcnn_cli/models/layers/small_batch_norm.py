"""Batch norm for maps that may have only a cell or two."""

import torch.nn.functional as F
from torch import Tensor, nn

LEAST_VALUES = 16


class SmallBatchNorm2d(nn.BatchNorm2d):
    """Keeps to its running statistics where a batch has too few values to estimate them."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.numel() < LEAST_VALUES * self.num_features:
            statistics = self.running_mean, self.running_var
            return F.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)
        return super().forward(input)
