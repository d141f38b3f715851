"""Drawing a fixed-size, balanced minibatch of anchors or regions."""

from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.ops.select import PADDING_SCORE, top_k

_MASK = (1 << 31) - 1


class Samples(NamedTuple):
    """Foreground slots come first, then background, then empty ones."""

    chosen: Tensor  # [N, K]
    foreground: Tensor  # [N, K]
    valid: Tensor  # [N, K]


def uniform(seeds: Tensor, count: int) -> Tensor:
    """`[N, count]` numbers in [0, 1], hashed from each row's seed.

    With no generator state, an image gets the same samples on any device, in any process
    and after a resume.
    """
    state = seeds[:, None] & _MASK
    for addend in (0, torch.arange(count, device=seeds.device), 0):
        state = ((state + addend) * 0x45D9F3B) & _MASK
        state = state ^ (state >> 15)
    return state.float() / _MASK


def sample(
    foreground: Tensor, background: Tensor, count: int, foreground_fraction: float, seeds: Tensor
) -> Samples:
    """Up to `count` of each `[N, A]` row; background fills what foreground leaves."""
    lots = uniform(seeds, foreground.shape[1])
    front, front_index = top_k(
        torch.where(foreground, lots, PADDING_SCORE), int(count * foreground_fraction)
    )
    back, back_index = top_k(torch.where(background, lots, PADDING_SCORE), count)
    front = torch.where(front > PADDING_SCORE, front + 2, front)
    rank, place = torch.cat([front, back], dim=1).topk(count, dim=1)
    index = torch.cat([front_index, back_index], dim=1).gather(1, place)
    return Samples(index, rank >= 2, rank > PADDING_SCORE)
