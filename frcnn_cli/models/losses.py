"""Losses, kept as sums until the trainer knows how many samples the whole batch has."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.ops.sampling import Samples


class Loss(NamedTuple):
    total: Tensor  # a scalar: the sum over the samples
    samples: Tensor  # a scalar: their number

    def weighted(self, weight: float) -> "Loss":
        return self._replace(total=self.total * weight)


Losses = dict[str, Loss]
"""Under the names that `metrics.jsonl` gives them."""


def mean_losses(
    losses: Losses, mean_over_processes: Callable[[Tensor], Tensor] | None = None
) -> dict[str, Tensor]:
    """Each loss for one sample. Where gradients are averaged over processes, so is the divisor."""
    counts = torch.stack([loss.samples for loss in losses.values()])
    counts = (mean_over_processes(counts) if mean_over_processes else counts).clamp(min=1)
    return {name: loss.total / n for (name, loss), n in zip(losses.items(), counts, strict=True)}


def multi_task_loss(
    class_losses: Tensor,
    deltas: Tensor,
    target_deltas: Tensor,
    samples: Samples,
    beta: float,
    counted: Callable[[Tensor, Tensor], Tensor],
) -> tuple[Loss, Loss]:
    """Classification over all samples, and smooth L1 over the foreground (Girshick, 2015, 2.3).

    Takes `[N, K]` class losses and `[N, K, 4]` deltas. `counted` is the sampler's.
    """
    target_deltas = torch.where(samples.foreground.unsqueeze(-1), target_deltas, 0)
    box_losses = F.smooth_l1_loss(deltas, target_deltas, beta=beta, reduction="none").sum(dim=-1)
    box_losses = torch.where(samples.foreground, box_losses, 0)
    kept = counted(samples.valid, (class_losses + box_losses).detach())
    count = kept.sum().float()
    return (
        Loss(torch.where(kept, class_losses, 0).sum(), count),
        Loss(torch.where(kept, box_losses, 0).sum(), count),
    )
