"""The region proposal network (Ren et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.box_head import start_small
from frcnn_cli.models.config import RpnConfig
from frcnn_cli.models.losses import multi_task_loss
from frcnn_cli.models.pyramid import convolution
from frcnn_cli.models.regions import Proposals
from frcnn_cli.ops.anchors import anchors_at, cell_anchors
from frcnn_cli.ops.boxes import clip, decode, encode, has_sides_of, is_inside
from frcnn_cli.ops.matching import Targets, match
from frcnn_cli.ops.nms import grouped_nms
from frcnn_cli.ops.sampling import sample, uniform
from frcnn_cli.ops.select import ABSENT, take, top_k

DELTA_WEIGHTS = (1.0, 1.0)


class ScoredLevel(NamedTuple):
    """The network's verdict on every anchor of one pyramid level."""

    logits: Tensor  # [N, A]
    deltas: Tensor  # [N, A, 4]
    cell: Tensor  # one cell's anchors
    columns: int
    stride: tuple[int, int]


class RegionProposalNetwork(nn.Module):
    cells: Tensor
    gradient_share = 0.0
    """How much of the second stage's gradient reaches the deltas through the proposals."""

    def __init__(self, channels: int, config: RpnConfig) -> None:
        super().__init__()
        self.config = config
        cells = [cell_anchors(s, config.ratios, config.rounded_anchors) for s in config.sizes]
        self.register_buffer("cells", torch.stack(cells), persistent=False)
        layers: list[nn.Module] = []
        for _ in range(config.convolutions):
            if config.separable:
                layers += convolution(channels, channels, 3, groups=channels)
            layers += convolution(channels, config.width, 1 if config.separable else 3)
            layers.append(nn.ReLU(inplace=True))
            channels = config.width
        self.hidden = nn.Sequential(*layers)
        self.objectness = nn.Conv2d(channels, len(cells[0]), 1)
        self.deltas = nn.Conv2d(channels, 4 * len(cells[0]), 1)
        # A separable pair that started this small would pass no signal.
        small = [self.objectness, self.deltas, *([] if config.separable else layers[::2])]
        for layer in small:
            assert isinstance(layer, nn.Conv2d)
            start_small(layer, 0.01)

    def forward(
        self, maps: Sequence[Tensor], strides: Sequence[tuple[int, int]]
    ) -> list[ScoredLevel]:
        levels = []
        for features, stride, cell in zip(maps, strides, self.cells, strict=True):
            hidden = self.hidden(features)
            logits = self.objectness(hidden).permute(0, 2, 3, 1).flatten(1)
            deltas = self.deltas(hidden).permute(0, 2, 3, 1).reshape(logits.shape[0], -1, 4)
            levels.append(
                ScoredLevel(logits.float(), deltas.float(), cell, features.shape[3], stride)
            )
        return levels

    def _anchors(self, level: ScoredLevel, index: Tensor) -> Tensor:
        return anchors_at(index, level.cell, level.columns, level.stride, self.config.anchor_offset)

    def propose(self, levels: Sequence[ScoredLevel], sizes: Tensor) -> Proposals:
        """Each level's best anchors, moved by their deltas and thinned by NMS."""
        config = self.config
        per_level = config.train_top_per_level if self.training else config.top_per_level
        count = config.train_proposals if self.training else config.proposals
        logits, deltas, anchors = [], [], []
        for number, level in enumerate(levels):
            merit = level.logits.detach()
            if not config.uses_scores:
                merit = uniform(torch.full_like(sizes[:, 0], number).long(), merit.shape[1])
            best, index = top_k(merit, per_level)
            logits.append(best)
            moves = take(level.deltas, index)
            share = self.gradient_share
            deltas.append(moves.detach().lerp(moves, share) if share else moves.detach())
            anchors.append(self._anchors(level, index))
        boxes = torch.stack(anchors, 1)
        if config.uses_deltas:
            boxes = decode(torch.stack(deltas, 1), boxes, DELTA_WEIGHTS)
        boxes = clip(boxes, sizes)
        scores = torch.stack(logits, 1)
        wanted = has_sides_of(boxes, config.min_side) & (scores.sigmoid() >= config.min_objectness)
        scores = torch.where(wanted, scores, ABSENT)
        threshold = config.nms_iou if config.uses_scores else 1.0
        boxes, scores, _ = grouped_nms(boxes, scores, threshold, count)
        valid = scores > ABSENT
        boxes = torch.where(valid.unsqueeze(-1), boxes, 0)
        return Proposals(boxes, valid, scores if config.uses_scores else None)

    def losses(
        self, levels: Sequence[ScoredLevel], sizes: Tensor, targets: Targets
    ) -> dict[str, Tensor]:
        rule, device = self.config.sampling, targets.boxes.device
        anchors = torch.cat(
            [
                self._anchors(each, torch.arange(each.logits.shape[1], device=device))
                for each in levels
            ]
        )
        candidates = anchors[None]
        if self.config.ignores_outside:
            # Emptied, they cannot be a true box's best match either.
            inside = is_inside(candidates, sizes)
            candidates = candidates * inside.unsqueeze(-1)
        matches = match(candidates, targets, rule.foreground_iou, rule.background_iou, True)
        background = matches.background
        if self.config.ignores_outside:
            background = background & inside
        samples = sample(
            matches.foreground, background, rule.count, rule.foreground_share, targets.seeds
        )
        logits = torch.cat([level.logits for level in levels], dim=1).gather(1, samples.chosen)
        deltas = take(torch.cat([level.deltas for level in levels], dim=1), samples.chosen)
        wanted = take(targets.boxes, matches.target.gather(1, samples.chosen))
        class_loss, box_loss = multi_task_loss(
            F.binary_cross_entropy_with_logits(
                logits, samples.foreground.float(), reduction="none"
            ),
            deltas,
            encode(wanted, anchors[samples.chosen], DELTA_WEIGHTS),
            samples,
            self.config.smooth_l1_beta,
        )
        return {"rpn_class": class_loss, "rpn_box": box_loss * (self.config.balance / 10)}
