"""From scored boxes to detections."""

import math

import torch
from torch import Tensor

from frcnn_cli.models.config import OutputConfig
from frcnn_cli.models.structures import Prediction
from frcnn_cli.ops.boxes import TINY, has_sides_of, iou
from frcnn_cli.ops.nms import grouped_nms, nms_keep
from frcnn_cli.ops.select import PADDING_SCORE, take, top_k


def exact_sigmoid(logits: Tensor) -> Tensor:
    """Spelt out, since ONNX Runtime's own rounds the faint scores to ties."""
    return 1 / (1 + (-logits).clamp(max=80).exp())


def _softened(boxes: Tensor, scores: Tensor, labels: Tensor, sigma: float) -> Tensor:
    """Soft-NMS (Bodla et al., 2017) in one pass: only the largest overlap counts."""
    rivals = (labels.unsqueeze(2) == labels.unsqueeze(1)) & (
        scores.unsqueeze(2) < scores.unsqueeze(1)
    )
    decay = torch.exp(-(iou(boxes, boxes) * rivals).amax(dim=2).square() / sigma)
    return torch.where(scores > PADDING_SCORE, scores * decay, scores)


def select_detections(
    boxes: Tensor, scores: Tensor, threshold: Tensor | float, config: OutputConfig
) -> Prediction:
    """NMS in each class, over `[N, C or 1, R, 4]` boxes and `[N, C, R]` scores."""
    voters = boxes
    votes = torch.where(
        (scores > threshold) & has_sides_of(boxes, config.min_side), scores, PADDING_SCORE
    )
    boxes, scores, labels = grouped_nms(
        boxes.expand(-1, scores.shape[1], -1, -1), votes, config.nms_iou, config.max_detections
    )
    if config.soft_sigma:
        scores, order = top_k(_softened(boxes, scores, labels, config.soft_sigma), scores.shape[1])
        boxes, labels = take(boxes, order), labels.gather(1, order)
    if config.voting_iou and voters.shape[1] == 1:
        # Box voting (Gidaris and Komodakis, 2015), where the classes share their boxes.
        weights = take(votes, labels).clamp(min=0) * (iou(boxes, voters[:, 0]) >= config.voting_iou)
        boxes = weights @ voters[:, 0] / weights.sum(dim=2, keepdim=True).clamp(min=TINY)
    return _above(threshold, boxes, scores, labels)


def select_labelled(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor,
    class_count: int,
    sizes: Tensor,
    threshold: Tensor | float,
    config: OutputConfig,
) -> Prediction:
    """NMS in each class, over `[N, R, 4]` clipped boxes that each have one score and label."""
    # Each class gets its own tile. In a square they stay near zero, where float32 is precise.
    columns = math.isqrt(class_count) + 1
    row = labels // columns
    corners = torch.stack([labels - row * columns, row], dim=2) * (sizes.unsqueeze(1) + 1)
    wanted = (scores > threshold) & has_sides_of(boxes, config.min_side)
    scores = torch.where(wanted, scores, PADDING_SCORE)
    apart = boxes + torch.cat([corners, corners], dim=2)
    keep = nms_keep(apart.detach(), scores.detach(), config.nms_iou, config.max_detections)
    scores, index = top_k(torch.where(keep, scores, PADDING_SCORE), config.max_detections)
    return _above(threshold, take(boxes, index), scores, labels.gather(1, index))


def _above(threshold: Tensor | float, boxes: Tensor, scores: Tensor, labels: Tensor) -> Prediction:
    found = scores > threshold
    return {
        "boxes": torch.where(found.unsqueeze(-1), boxes, 0),
        "scores": torch.where(found, scores, 0),
        "labels": torch.where(found, labels, 0),
        "counts": found.sum(dim=1),
    }
