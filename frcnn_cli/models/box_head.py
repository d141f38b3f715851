"""The second stage (Girshick, 2015): pool each region, classify it and refine its box."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.losses import multi_task_loss
from frcnn_cli.models.region_networks import region_network
from frcnn_cli.models.rpn import Proposals
from frcnn_cli.ops.boxes import clip, decode, encode, has_sides_of
from frcnn_cli.ops.matching import Targets, match
from frcnn_cli.ops.nms import grouped_nms
from frcnn_cli.ops.pooling import assign_levels, dense_roi_align, roi_align, roi_max_pool
from frcnn_cli.ops.sampling import sample
from frcnn_cli.ops.select import ABSENT, take

SHORTCUT_SAMPLES = 6


class Prediction(NamedTuple):
    """Each image's first `counts` slots hold its detections, best first; the rest are zero."""

    boxes: Tensor  # [N, K, 4]
    scores: Tensor  # [N, K]
    labels: Tensor  # [N, K]
    counts: Tensor  # [N]

    def rescaled(self, sizes: Tensor, new_sizes: Tensor) -> "Prediction":
        boxes = self.boxes * (new_sizes / sizes).repeat(1, 2).unsqueeze(1)
        return self._replace(boxes=clip(boxes, new_sizes))


class BoxHead(nn.Module):
    def __init__(self, channels: int, class_count: int, config: ModelConfig, pretrained: bool):
        super().__init__()
        self.config = config
        self.hidden = region_network(channels, config, pretrained)
        # Logit 0 is the background, which has no box.
        self.logits = nn.Linear(self.hidden.width + config.head.shortcut_width, 1 + class_count)
        boxes = class_count if config.head.class_specific_boxes else 1
        self.deltas = nn.Linear(self.hidden.width, 4 * boxes)
        for layer, deviation in ((self.logits, 0.01), (self.deltas, 0.001)):
            nn.init.normal_(layer.weight, std=deviation)
            nn.init.zeros_(layer.bias)

    def pool(self, maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
        rule = self.config.pooling
        strides = self.config.backbone.strides[: rule.levels]
        maps = maps[: len(strides)]
        levels = assign_levels(boxes, len(maps), rule.finest_size)
        if rule.kind == "max":
            return roi_max_pool(maps, strides, boxes, levels, rule.size)
        if self.config.pools_from_tiny_map and torch.compiler.is_exporting():
            return dense_roi_align(
                maps[0], strides[0], boxes, rule.size, rule.samples, rule.aligned
            )
        return roi_align(maps, strides, boxes, levels, rule.size, rule.samples, rule.aligned)

    def forward(self, maps: Sequence[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Logits `[N, R, 1 + C]` and deltas `[N, R, C or 1, 4]` for `[N, R, 4]` regions."""
        hidden = self.hidden(self.pool(maps, boxes)).unflatten(0, boxes.shape[:2])
        deltas = self.deltas(hidden).float().unflatten(2, (-1, 4))
        if self.config.head.shortcut_width:
            stride = self.config.backbone.strides[-1]
            means = dense_roi_align(maps[-1], stride, boxes, 1, SHORTCUT_SAMPLES, True)
            hidden = torch.cat([hidden, means.reshape(*boxes.shape[:2], -1)], dim=2)
        return self.logits(hidden).float(), deltas

    def predict(
        self, maps: Sequence[Tensor], proposals: Proposals, sizes: Tensor, floor: Tensor | float
    ) -> Prediction:
        rule = self.config.output
        logits, deltas = self(maps, proposals.boxes)
        scores = logits.softmax(dim=2)[..., 1:].transpose(1, 2)
        boxes = decode(
            deltas.transpose(1, 2), proposals.boxes.unsqueeze(1), self.config.head.delta_weights
        )
        boxes = clip(boxes, sizes)
        wanted = (scores > floor) & has_sides_of(boxes, rule.min_side)
        boxes, scores, labels = grouped_nms(
            boxes.expand(-1, scores.shape[1], -1, -1),
            torch.where(wanted & proposals.valid.unsqueeze(1), scores, ABSENT),
            rule.nms_iou,
            rule.max_detections,
        )
        found = scores > ABSENT
        return Prediction(
            torch.where(found.unsqueeze(-1), boxes, 0),
            torch.where(found, scores, 0),
            torch.where(found, labels, 0),
            found.sum(dim=1),
        )

    def losses(
        self, maps: Sequence[Tensor], proposals: Proposals, targets: Targets
    ) -> tuple[Tensor, Tensor]:
        head = self.config.head
        rule = head.sampling
        # True boxes join the proposals, so that there is foreground from the first step.
        candidates = torch.cat([proposals.boxes, targets.boxes], dim=1)
        valid = torch.cat([proposals.valid, targets.valid], dim=1)
        matches = match(candidates, targets, rule.foreground_iou, rule.background_iou, False)
        samples = sample(
            matches.foreground & valid,
            matches.background & valid,
            rule.count,
            rule.foreground_share,
            targets.seeds + 1,
        )
        regions = take(candidates, samples.chosen)
        target = matches.target.gather(1, samples.chosen)
        labels = targets.labels.gather(1, target)
        logits, deltas = self(maps, regions)
        if head.class_specific_boxes:
            deltas = deltas.gather(2, labels[:, :, None, None].expand(-1, -1, 1, 4))
        wanted_logit = torch.where(samples.foreground, labels + 1, 0)
        return multi_task_loss(
            F.cross_entropy(logits.transpose(1, 2), wanted_logit, reduction="none"),
            deltas.squeeze(2),
            encode(take(targets.boxes, target), regions, head.delta_weights),
            samples,
            head.smooth_l1_beta,
        )
