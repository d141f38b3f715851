"""SSD (Liu et al., 2016): default boxes on maps of several sizes, and hard negative mining."""

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.config import SsdConfig
from frcnn_cli.models.detectors.dense import DenseDetector, Level, joined
from frcnn_cli.models.heads.multibox import Multibox
from frcnn_cli.models.heads.postprocess import select_detections
from frcnn_cli.models.losses import Loss, Losses
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.default_boxes import DefaultBoxGenerator
from frcnn_cli.models.structures import Prediction
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.boxes import clip
from frcnn_cli.ops.matching import Targets, closest_candidates, match, owners
from frcnn_cli.ops.select import PADDING_SCORE, take, top_k


class SSD(DenseDetector):
    config: SsdConfig

    def __init__(self, config: SsdConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        head = Multibox(trunk.backbone.channels, config, class_count)
        strides, steps = trunk.spec.strides, config.default_boxes.steps
        strides += tuple(strides[-1] * 2 << n for n in range(len(config.multibox.extra_widths)))
        super().__init__(config, trunk, head, DefaultBoxGenerator(config), steps or strides)
        self.box_coder = BoxCoder(config.box_coder)

    def class_scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=2)[..., 1:]

    def decode(self, deltas: Tensor, anchors: Tensor, level: int) -> Tensor:
        return self.box_coder.decode(deltas, anchors)

    def select(
        self, levels: list[Level], sizes: Tensor, threshold: Tensor | float, fixed_shapes: bool
    ) -> Prediction:
        """NMS over each class's best default boxes, whatever their level."""
        logits, deltas, anchors = joined(levels)
        scores, count = self.class_scores(logits), self.config.candidates
        if not fixed_shapes:
            used = (scores.amax(dim=2) > threshold).any(dim=0)
            used[0] = True  # No tensor may be empty.
            scores, deltas, anchors = scores[:, used], deltas[:, used], anchors[used]
            count = min(count, len(anchors))
        boxes = clip(self.box_coder.decode(deltas, anchors), sizes)
        best, places = top_k(scores.transpose(1, 2).flatten(0, 1), count)
        best = best.reshape(-1, scores.shape[2], count)
        boxes = take(boxes, places.reshape_as(best).flatten(1)).unflatten(1, best.shape[1:])
        return select_detections(boxes, best, threshold, self.config.output)

    def level_losses(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Losses:
        """The MultiBox loss, divided by the number of matched default boxes (section 2.2)."""
        logits, deltas, anchors = joined(levels)
        least = self.config.match_iou
        target, foreground, background, _ = match(anchors[None], targets, least, least, False)
        owner = owners(closest_candidates(anchors[None], targets), targets.valid, len(anchors))
        target, foreground = torch.where(owner >= 0, owner, target), foreground | (owner >= 0)
        labels = torch.where(foreground, targets.labels.gather(1, target) + 1, 0)
        class_losses = -logits.log_softmax(dim=2).gather(2, labels.unsqueeze(2)).squeeze(2)
        hard = self._hard_negatives(class_losses.detach(), foreground, background & ~foreground)
        truth = torch.where(foreground.unsqueeze(2), take(targets.boxes, target), anchors)
        wanted = self.box_coder.encode(truth, anchors)
        box_losses = F.smooth_l1_loss(deltas, wanted, reduction="none").sum(dim=2)
        count = foreground.sum().float()
        return {
            "class": Loss(torch.where(foreground | hard, class_losses, 0).sum(), count),
            "box": Loss(torch.where(foreground, box_losses, 0).sum(), count),
        }

    def _hard_negatives(self, losses: Tensor, foreground: Tensor, background: Tensor) -> Tensor:
        """The background of highest loss. An image with no object counts as having one match."""
        order = torch.where(background, losses, PADDING_SCORE).argsort(dim=1, descending=True)
        room = self.config.negatives_per_positive * foreground.sum(dim=1, keepdim=True).clamp(min=1)
        taken = torch.arange(losses.shape[1], device=losses.device) < room
        return background & torch.zeros_like(background).scatter(1, order, taken)
