"""`InputConfig.resized` in 32-bit integers, since TensorRT and OpenVINO have no doubles."""

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import InputConfig

MANTISSA_BITS = 52
BITS_AT_ONCE = 4


class Sizing(nn.Module):
    """Maps `[N, H, W, 3]` images to their resized `[height, width]`."""

    def __init__(self, config: InputConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, images: Tensor) -> Tensor:
        down, across = (torch.full((1,), side) for side in images.shape[1:3])
        sides = torch.cat([down, across])
        by_short = self._scaled(sides, self.config.short_side, torch.minimum(down, across))
        by_long = self._scaled(sides, self.config.long_side, torch.maximum(down, across))
        return torch.maximum(torch.minimum(by_short, by_long), torch.ones_like(sides))

    def _scaled(self, sides: Tensor, limit: int, actual: Tensor) -> Tensor:
        whole = _quotient(sides * limit, actual)
        if not self.config.scale_first:
            return whole
        exact = whole * actual - sides * limit == 0
        lost = exact & _falls_short(whole, torch.full((1,), limit), actual)
        return torch.where(lost, whole - 1, whole)


def _falls_short(whole: Tensor, limit: Tensor, actual: Tensor) -> Tensor:
    """Whether `side * (limit / actual)`, whose true value is `whole`, is less in doubles.

    It is if the ratio is rounded down by more than the product's own rounding makes up for.
    """
    # The same mantissa, as a fraction from 1 to 2.
    numerator = limit * _power_above((actual - 1) // limit)
    denominator = actual * _power_above(limit // (2 * actual))
    remainder = numerator
    for _ in range(MANTISSA_BITS // BITS_AT_ONCE):
        remainder = remainder * 2**BITS_AT_ONCE % denominator
    rounded_down = 2 * remainder < denominator
    return rounded_down & (4 * whole * remainder > numerator * _power_above(whole - 1))


def _power_above(numbers: Tensor) -> Tensor:
    """The least power of two that exceeds each of `[K]` numbers."""
    powers = torch.tensor([2**bit for bit in range(20)])
    return 1 + torch.where(powers <= numbers[:, None], powers, 0).sum(dim=1)


def _quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
    """In two steps, since OpenVINO divides in floats, which are exact only up to 2**24."""
    rough = dividend // divisor
    return rough + (dividend - rough * divisor) // divisor
