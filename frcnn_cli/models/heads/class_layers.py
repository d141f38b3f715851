"""The layers that depend on the list of classes."""

from typing import Self

import torch
from torch import Tensor, nn

ClassPairs = list[tuple[int, int]]
"""For each class that two lists share: its number in the new list, and in the old."""


class ClassSpecific(nn.Module):
    """A head with rows for each class, which knows how to carry them to another list."""

    def inherited_state(self, source: Self, pairs: ClassPairs) -> dict[str, Tensor]:
        """The entries of this head's state that must not be copied from `source` as they are."""
        raise NotImplementedError


@torch.no_grad()
def inherit_logits(
    new: Tensor, old: Tensor, pairs: ClassPairs, bins: int = 1, shared: int = 1
) -> Tensor:
    """`new`, with the rows of no class and those of the common classes from `old`.

    Both are `[bins * (shared + C), ...]`. Each bin starts with its rows of no class, such as the
    background's.
    """
    rows, old_rows = new.clone().unflatten(0, (bins, -1)), old.unflatten(0, (bins, -1))
    rows[:, :shared] = old_rows[:, :shared]
    for row, old_row in pairs:
        rows[:, row + shared] = old_rows[:, old_row + shared]
    return rows.flatten(0, 1)


@torch.no_grad()
def inherit_rows(new: Tensor, old: Tensor, pairs: ClassPairs, each: int) -> Tensor:
    """`[each * C, ...]`, of a job that is much the same for every class: a new one gets the mean.

    Refining a box and outlining an object are such jobs.
    """
    old_rows = old.unflatten(0, (-1, each))
    rows = old_rows.mean(dim=0, keepdim=True).repeat_interleave(len(new) // each, dim=0)
    for row, old_row in pairs:
        rows[row] = old_rows[old_row]
    return rows.flatten(0, 1)
