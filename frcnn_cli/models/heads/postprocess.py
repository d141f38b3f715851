"""Regions on their way into the second stage, and detections on their way out."""

from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.models.config import OutputConfig
from frcnn_cli.ops.boxes import TINY, area, clip, has_sides_of, iou
from frcnn_cli.ops.nms import grouped_nms
from frcnn_cli.ops.select import ABSENT, take, top_k


class Proposals(NamedTuple):
    boxes: Tensor  # [N, R, 4], best first
    valid: Tensor  # [N, R]
    objectness: Tensor | None = None  # [N, R] logits, where an RPN ranked them

    def first(self, count: int) -> "Proposals":
        objectness = None if self.objectness is None else self.objectness[:, :count]
        return Proposals(self.boxes[:, :count], self.valid[:, :count], objectness)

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


def _softened(boxes: Tensor, scores: Tensor, labels: Tensor, sigma: float) -> Tensor:
    """Soft-NMS (Bodla et al., 2017) in one pass: only the largest overlap counts."""
    rivals = (labels.unsqueeze(2) == labels.unsqueeze(1)) & (
        scores.unsqueeze(2) < scores.unsqueeze(1)
    )
    return scores * torch.exp(-(iou(boxes, boxes) * rivals).amax(dim=2).square() / sigma)


def select_detections(
    boxes: Tensor, scores: Tensor, floor: Tensor | float, rule: OutputConfig
) -> Prediction:
    """NMS in each class, over `[N, C or 1, R, 4]` boxes and `[N, C, R]` scores."""
    voters = boxes
    votes = torch.where((scores > floor) & has_sides_of(boxes, rule.min_side), scores, ABSENT)
    boxes, scores, labels = grouped_nms(
        boxes.expand(-1, scores.shape[1], -1, -1), votes, rule.nms_iou, rule.max_detections
    )
    if rule.soft_sigma:
        scores, order = top_k(_softened(boxes, scores, labels, rule.soft_sigma), scores.shape[1])
        boxes, labels = take(boxes, order), labels.gather(1, order)
    found = scores > floor
    if rule.voting_iou and voters.shape[1] == 1:
        # Box voting (Gidaris and Komodakis, 2015), where the classes share their boxes.
        weights = take(votes, labels).clamp(min=0) * (iou(boxes, voters[:, 0]) >= rule.voting_iou)
        boxes = weights @ voters[:, 0] / weights.sum(dim=2, keepdim=True).clamp(min=TINY)
    return Prediction(
        torch.where(found.unsqueeze(-1), boxes, 0),
        torch.where(found, scores, 0),
        torch.where(found, labels, 0),
        found.sum(dim=1),
    )
