"""Training the second stage (Girshick, 2015, section 2.3)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.config import RoIHeadConfig
from frcnn_cli.models.heads.box_head import RegionScores
from frcnn_cli.models.losses import Losses, multi_task_loss
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.matcher import Matcher
from frcnn_cli.models.parts.sampler import Sampler
from frcnn_cli.models.structures import Proposals
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.sampling import Samples
from frcnn_cli.ops.select import take


class Minibatch(NamedTuple):
    """The regions that an image trains on. The foreground comes first."""

    boxes: Tensor  # [N, K, 4]
    target: Tensor  # [N, K], the slot in `Targets` that each overlaps most
    samples: Samples


class RegionLoss:
    """Labels the proposals, draws a minibatch of them, and takes its multi-task loss."""

    def __init__(self, config: RoIHeadConfig, refines_boxes: bool = True) -> None:
        self.matcher, self.sampler = Matcher(config.matcher), Sampler(config.sampler)
        self.box_coder = BoxCoder(config.box_coder)
        self.beta, self.refines_boxes = config.smooth_l1_beta, refines_boxes

    def sample(self, proposals: Proposals, targets: Targets) -> Minibatch:
        # True boxes join the proposals, so that there is foreground from the first step.
        candidates = torch.cat([proposals.boxes, targets.boxes], dim=1)
        valid = torch.cat([proposals.valid, targets.valid], dim=1)
        matches = self.matcher(candidates, targets, valid)
        samples = self.sampler(matches, targets.seeds + 1)  # Another draw than the RPN's.
        target = matches.target.gather(1, samples.chosen)
        return Minibatch(take(candidates, samples.chosen), target, samples)

    def __call__(self, scores: RegionScores, regions: Minibatch, targets: Targets) -> Losses:
        logits, deltas = scores
        labels = targets.labels.gather(1, regions.target)
        if deltas.shape[2] > 1:
            deltas = deltas.gather(2, labels[:, :, None, None].expand(-1, -1, 1, 4))
        true_logit = torch.where(regions.samples.foreground, labels + 1, 0)
        class_loss, box_loss = multi_task_loss(
            F.cross_entropy(logits.transpose(1, 2), true_logit, reduction="none"),
            deltas.squeeze(2),
            self.box_coder.encode(take(targets.boxes, regions.target), regions.boxes),
            regions.samples,
            self.beta,
            self.sampler.counted,
        )
        return {"class": class_loss} | ({"box": box_loss} if self.refines_boxes else {})
