"""The multi-task loss that both stages share."""

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.ops.sampling import Samples
from frcnn_cli.ops.select import ABSENT, top_k


def multi_task_loss(
    class_losses: Tensor,
    deltas: Tensor,
    wanted_deltas: Tensor,
    samples: Samples,
    beta: float,
    hardest: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Classification over all samples and smooth L1 over the foreground, both per sample.

    With `hardest`, only that many of an image's samples count: those of highest loss.
    """
    wanted_deltas = torch.where(samples.foreground.unsqueeze(-1), wanted_deltas, 0)
    box_losses = F.smooth_l1_loss(deltas, wanted_deltas, beta=beta, reduction="none").sum(dim=-1)
    box_losses, counted = torch.where(samples.foreground, box_losses, 0), samples.valid
    if hardest:
        hardness = torch.where(counted, class_losses + box_losses, ABSENT).detach()
        counted = counted & (hardness >= top_k(hardness, hardest)[0][:, -1:])
    count = counted.sum().float()
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        # Gradients are averaged over processes, so the divisor must be too.
        torch.distributed.all_reduce(count)
        count = count / torch.distributed.get_world_size()
    count = count.clamp(min=1)
    return (
        torch.where(counted, class_losses, 0).sum() / count,
        torch.where(counted, box_losses, 0).sum() / count,
    )
