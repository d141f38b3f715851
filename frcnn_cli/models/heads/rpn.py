"""The region proposal network (Ren et al., 2017, section 3.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import BoxCoderConfig, RpnConfig
from frcnn_cli.models.heads.proposer import Proposer
from frcnn_cli.models.layers.blocks import convolution, normal_init
from frcnn_cli.models.losses import Losses, multi_task_loss
from frcnn_cli.models.parts.anchor_generator import AnchorGenerator, AnchorGrid
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.matcher import Matcher
from frcnn_cli.models.parts.sampler import Sampler
from frcnn_cli.models.structures import Features, FeatureSpec, Proposals, Stages
from frcnn_cli.ops.boxes import clip, has_sides_of, is_inside
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.nms import grouped_nms
from frcnn_cli.ops.sampling import uniform
from frcnn_cli.ops.select import PADDING_SCORE, take, top_k

EVEN_BALANCE = 10
"""The paper's lambda at which, under its divisors, the two losses weigh alike."""


class ScoredLevel(NamedTuple):
    """The network's verdict on every anchor of one map."""

    logits: Tensor  # [N, A]
    deltas: Tensor  # [N, A, 4]
    anchors: AnchorGrid


class RegionProposalNetwork(Proposer):
    """A small network that slides over each map, scoring and moving the anchors of every cell."""

    def __init__(self, spec: FeatureSpec, config: RpnConfig) -> None:
        super().__init__()
        self.config, self.strides = config, spec.strides
        self.anchor_generator = AnchorGenerator(config.anchors)
        self.matcher, self.sampler = Matcher(config.matcher), Sampler(config.sampler)
        self.box_coder = BoxCoder(BoxCoderConfig(1.0, 1.0))
        layers: list[nn.Module] = []
        channels = spec.channels
        for _ in range(config.convolutions):
            if config.separable:
                layers += convolution(channels, channels, 3, groups=channels)
            layers += convolution(channels, config.width, 1 if config.separable else 3)
            layers.append(nn.ReLU(inplace=True))
            channels = config.width
        self.hidden = nn.Sequential(*layers)
        self.objectness = nn.Conv2d(channels, config.anchors.per_cell, 1)
        self.deltas = nn.Conv2d(channels, 4 * config.anchors.per_cell, 1)
        # A separable pair that started this small would pass no signal.
        for layer in [self.objectness, self.deltas, *([] if config.separable else layers[::2])]:
            assert isinstance(layer, nn.Conv2d)
            normal_init(layer, 0.01)

    def forward(self, features: Features) -> list[ScoredLevel]:
        maps, strides = list(features.maps), list(self.strides)
        while len(maps) < len(self.config.anchors.sizes):
            maps.append(maps[-1][:, :, ::2, ::2])
            strides.append(2 * strides[-1])
        levels = []
        for number, (level, stride) in enumerate(zip(maps, strides, strict=True)):
            hidden = self.hidden(level)
            logits = self.objectness(hidden).permute(0, 2, 3, 1).flatten(1)
            deltas = self.deltas(hidden).permute(0, 2, 3, 1).reshape(logits.shape[0], -1, 4)
            anchors = self.anchor_generator(number, *level.shape[2:], stride, features.batch)
            levels.append(ScoredLevel(logits.float(), deltas.float(), anchors))
        return levels

    def propose(self, scan: Sequence[ScoredLevel], sizes: Tensor) -> Proposals:
        """Each level's best anchors, moved by their deltas and thinned by NMS (section 3.3)."""
        config = self.config
        per_level = config.train_pre_nms_top_n if self.training else config.pre_nms_top_n
        count = config.train_post_nms_top_n if self.training else config.post_nms_top_n
        gradient = config.coordinate_gradient if self.training else 0
        logits, deltas, anchors = [], [], []
        for number, level in enumerate(scan):
            merit = level.logits.detach()
            if not config.uses_scores:
                merit = uniform(torch.full_like(sizes[:, 0], number).long(), merit.shape[1])
            best, index = top_k(merit, per_level)
            logits.append(best)
            moves = take(level.deltas, index)
            deltas.append(moves.detach().lerp(moves, gradient) if gradient else moves.detach())
            anchors.append(level.anchors.at(index))
        boxes = torch.stack(anchors, 1)
        if config.uses_deltas:
            boxes = self.box_coder.decode(torch.stack(deltas, 1), boxes)
        boxes = clip(boxes, sizes)
        scores = torch.stack(logits, 1)
        wanted = has_sides_of(boxes, config.min_side) & (scores.sigmoid() >= config.min_objectness)
        scores = torch.where(wanted, scores, PADDING_SCORE)
        threshold = config.nms_iou if config.uses_scores else 1.0
        boxes, scores, _ = grouped_nms(boxes, scores, threshold, count)
        valid = scores > PADDING_SCORE
        boxes = torch.where(valid.unsqueeze(-1), boxes, 0)
        return Proposals(boxes, valid, scores if config.uses_scores else None)

    def losses(self, scan: Sequence[ScoredLevel], sizes: Tensor, targets: Targets) -> Losses:
        """Objectness and box regression on a sample of each image's anchors (section 3.1.2)."""
        anchors = torch.cat([level.anchors.all() for level in scan])
        candidates, inside = anchors[None], None
        if self.config.ignores_outside:
            # Emptied, they cannot be a true box's best match either.
            inside = is_inside(candidates, sizes)
            candidates = candidates * inside.unsqueeze(-1)
        matches = self.matcher(candidates, targets, inside)
        samples = self.sampler(matches, targets.seeds)
        logits = torch.cat([level.logits for level in scan], dim=1).gather(1, samples.chosen)
        deltas = take(torch.cat([level.deltas for level in scan], dim=1), samples.chosen)
        true_boxes = take(targets.boxes, matches.target.gather(1, samples.chosen))
        is_object = samples.foreground.float()
        class_loss, box_loss = multi_task_loss(
            F.binary_cross_entropy_with_logits(logits, is_object, reduction="none"),
            deltas,
            self.box_coder.encode(true_boxes, anchors[samples.chosen]),
            samples,
            self.config.smooth_l1_beta,
            self.sampler.counted,
        )
        weight = self.config.balance / EVEN_BALANCE
        return {"rpn_class": class_loss, "rpn_box": box_loss.weighted(weight)}

    def stages(self) -> Stages:
        return [("RPN", self.forward), ("proposal selection", self.propose)]
