"""Training the second stage: label the regions, draw a minibatch, and take its loss."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.box_head import Scored
from frcnn_cli.models.config import HeadConfig
from frcnn_cli.models.losses import multi_task_loss
from frcnn_cli.models.regions import Proposals
from frcnn_cli.ops.boxes import encode
from frcnn_cli.ops.matching import Targets, match
from frcnn_cli.ops.sampling import sample
from frcnn_cli.ops.select import take


def region_losses(
    score: Callable[[Tensor], Scored], proposals: Proposals, targets: Targets, head: HeadConfig
) -> dict[str, Tensor]:
    rule = head.sampling
    # True boxes join the proposals, so that there is foreground from the first step.
    candidates = torch.cat([proposals.boxes, targets.boxes], dim=1)
    valid = torch.cat([proposals.valid, targets.valid], dim=1)
    matches = match(candidates.detach(), targets, rule.foreground_iou, rule.background_iou, False)
    samples = sample(
        matches.foreground & valid,
        matches.background & valid & (matches.overlap >= rule.least_background_iou),
        valid.shape[1] if rule.hardest else rule.count,
        rule.foreground_share,
        targets.seeds + 1,
    )
    regions = take(candidates, samples.chosen)
    target = matches.target.gather(1, samples.chosen)
    labels = targets.labels.gather(1, target)
    logits, deltas, *_ = score(regions)
    if deltas.shape[2] > 1:
        deltas = deltas.gather(2, labels[:, :, None, None].expand(-1, -1, 1, 4))
    wanted_logit = torch.where(samples.foreground, labels + 1, 0)
    class_loss, box_loss = multi_task_loss(
        F.cross_entropy(logits.transpose(1, 2), wanted_logit, reduction="none"),
        deltas.squeeze(2),
        encode(take(targets.boxes, target), regions, head.delta_weights),
        samples,
        head.smooth_l1_beta,
        rule.count if rule.hardest else None,
    )
    return {"class": class_loss} | ({} if head.regression == "none" else {"box": box_loss})
