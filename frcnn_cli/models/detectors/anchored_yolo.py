"""What YOLOv2 and v3 have in common: boxes placed within a cell, and one anchor for each object."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import YoloV2Config, YoloV3Config
from frcnn_cli.models.detectors.dense import DenseDetector, HeadOutputs, Level, joined
from frcnn_cli.models.heads.anchor_rows import AnchorRows
from frcnn_cli.models.parts.anchor_generator import ShapeGenerator
from frcnn_cli.models.structures import Features
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.boxes import TINY, area, centres, iou, paired_iou, sides
from frcnn_cli.ops.matching import Targets, match, owners, owns
from frcnn_cli.ops.select import take

FIRST_OBJECTNESS = 0.01
MOST_LOG_GROWTH = 10.0
"""Keeps exp() finite, and is far beyond any box that fits an image."""


class Assignment(NamedTuple):
    """What each object's anchor predicts, and what it should."""

    learns: Tensor  # [N, G]; of two objects that want one anchor, only the later gets it
    logits: Tensor  # [N, G, 1 + C]: objectness, then the classes
    deltas: Tensor  # [N, G, 4]
    offsets: Tensor  # [N, G, 2], the true centre within its cell, from 0 to 1
    growths: Tensor  # [N, G, 2], the log of the true sides over the anchor's
    box_weights: Tensor  # [N, G], from 1 for a box that fills the image to 2 for a point
    overlap: Tensor  # [N, G], the predicted box's IoU
    objectness: Tensor  # [N, A], the logits of all anchors
    background: Tensor  # [N, A]


class YoloHead(nn.Module):
    """An anchor's row is Darknet's: four deltas, objectness, then the classes."""

    def __init__(self, hidden: nn.Module, channels: list[int], anchors: list[int], classes: int):
        super().__init__()
        biases = [0.0] * 4 + [math.log(FIRST_OBJECTNESS)] + [-math.log(classes)] * classes
        self.hidden = hidden
        self.rows = nn.ModuleList(
            AnchorRows(width, 1, count, biases, 5)
            for width, count in zip(channels, anchors, strict=True)
        )

    def forward(self, features: Features) -> HeadOutputs:
        maps = self.hidden(features.maps)
        rows = [predict(level) for predict, level in zip(self.rows, maps, strict=True)]
        return [(each[..., 4:], each[..., :4]) for each in rows]


class AnchoredYolo(DenseDetector):
    config: YoloV2Config | YoloV3Config
    layers: Callable[..., Any]
    """The method's own between a classifier and its predictions."""

    def __init__(
        self, config: YoloV2Config | YoloV3Config, class_count: int, pretrained: bool = False
    ):
        trunk = Trunk(config, pretrained)
        hidden, channels = nn.Identity(), trunk.backbone.channels
        if config.hidden:
            hidden = self.layers(channels, config.hidden)
            channels = hidden.channels
        head = YoloHead(hidden, channels, list(map(len, config.shapes)), class_count)
        strides = trunk.spec.strides[-len(channels) :]
        super().__init__(config, trunk, head, ShapeGenerator(config.shapes), strides)
        self.centre_scales = config.centre_scales or (1.0,) * len(strides)

    def decode(self, deltas: Tensor, anchors: Tensor, level: int) -> Tensor:
        reach = self.strides[level] * self.centre_scales[level]
        centre = centres(anchors) + (deltas[..., :2].sigmoid() - 0.5) * reach
        half = sides(anchors) * deltas[..., 2:].clamp(max=MOST_LOG_GROWTH).exp() / 2
        return torch.cat([centre - half, centre + half], dim=-1)

    def assign(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Assignment:
        """An object goes to the anchor whose shape fits it best, in the cell of its centre."""
        places, offsets, first = [], [], 0
        for level, scale in zip(levels, self.centre_scales, strict=True):
            count = len(level.anchors.cell)
            cell, offset = level.anchors.cell_of(centres(targets.boxes))
            places += [first + cell * count + number for number in range(count)]
            offsets += [(offset - 0.5) / scale + 0.5] * count
            first += level.deltas.shape[1]
        priors, extent = torch.cat([each.anchors.cell for each in levels]), sides(targets.boxes)
        best = iou(torch.cat([-extent, extent], dim=2) / 2, priors).argmax(dim=2, keepdim=True)
        place = torch.stack(places, dim=2).gather(2, best).squeeze(2)
        offset = torch.stack(offsets, dim=2).gather(2, best.unsqueeze(3).expand(-1, -1, 1, 2))
        logits, deltas, anchors = joined(levels)
        owner, boxes = owners(place, targets.valid, first), self.all_boxes(levels).detach()
        ignored_from = self.config.ignore_iou
        return Assignment(
            owns(owner, place),
            take(logits, place),
            take(deltas, place),
            offset.squeeze(2),
            (extent.clamp(min=TINY) / sides(anchors[place])).log(),
            2 - area(targets.boxes) / (sizes[:, :1] * sizes[:, 1:]),
            paired_iou(take(boxes, place), targets.boxes),
            logits[..., 0],
            match(boxes, targets, ignored_from, ignored_from, False).background & (owner < 0),
        )
