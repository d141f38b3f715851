"""Regions on their way into the second stage, and detections on their way out."""

from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.models.config import OutputConfig
from frcnn_cli.ops.boxes import area, clip, has_sides_of
from frcnn_cli.ops.nms import grouped_nms
from frcnn_cli.ops.select import ABSENT


class Proposals(NamedTuple):
    boxes: Tensor  # [N, R, 4], best first
    valid: Tensor  # [N, R]

    @staticmethod
    def within(boxes: Tensor, sizes: Tensor) -> "Proposals":
        """Clipped to their images. A box that is then empty, such as padding, is no proposal."""
        boxes = clip(boxes, sizes)
        valid = has_sides_of(boxes, 0) & (area(boxes) > 0)
        return Proposals(torch.where(valid.unsqueeze(-1), boxes, 0), valid)


def rescale(boxes: Tensor, sizes: Tensor, new_sizes: Tensor) -> Tensor:
    return clip(boxes * (new_sizes / sizes).repeat(1, 2).unsqueeze(1), new_sizes)


class Prediction(NamedTuple):
    """Each image's first `counts` slots hold its detections, best first; the rest are zero."""

    boxes: Tensor  # [N, K, 4]
    scores: Tensor  # [N, K]
    labels: Tensor  # [N, K]
    counts: Tensor  # [N]

    def rescaled(self, sizes: Tensor, new_sizes: Tensor) -> "Prediction":
        return self._replace(boxes=rescale(self.boxes, sizes, new_sizes))


def select_detections(
    boxes: Tensor, scores: Tensor, wanted: Tensor, rule: OutputConfig
) -> Prediction:
    """NMS in each class, over `[N, C or 1, R, 4]` boxes and `[N, C, R]` scores."""
    boxes, scores, labels = grouped_nms(
        boxes.expand(-1, scores.shape[1], -1, -1),
        torch.where(wanted & has_sides_of(boxes, rule.min_side), scores, ABSENT),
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
