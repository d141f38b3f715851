"""YOLOv3 (Redmon and Farhadi, 2018): anchors on three maps, and a logistic score for each class."""

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.detectors.anchored_yolo import AnchoredYolo
from frcnn_cli.models.detectors.dense import Level, per_image
from frcnn_cli.models.heads.postprocess import exact_sigmoid
from frcnn_cli.models.heads.yolo_layers import TopDown
from frcnn_cli.models.losses import Losses
from frcnn_cli.ops.matching import Targets


class YoloV3(AnchoredYolo):
    layers = TopDown

    def class_scores(self, logits: Tensor) -> Tensor:
        return exact_sigmoid(logits[..., :1]) * exact_sigmoid(logits[..., 1:])

    def merit(self, logits: Tensor) -> Tensor:
        return exact_sigmoid(logits[..., 0]) * exact_sigmoid(logits[..., 1:].amax(dim=2))

    def level_losses(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Losses:
        """Cross-entropy for every logistic output, and squares for the sides (2.1 and 2.2)."""
        own = self.assign(levels, sizes, targets)
        shifts = _cross_entropy(own.deltas[..., :2], own.offsets)
        growths = (own.deltas[..., 2:] - own.growths).square().sum(dim=2) / 2
        classes = own.logits[..., 1:]
        labels = torch.arange(classes.shape[2], device=classes.device)
        is_label = (targets.labels.unsqueeze(2) == labels).float()
        return {
            "object": per_image(F.softplus(-own.logits[..., 0]), own.learns),
            "no_object": per_image(F.softplus(own.objectness), own.background),
            "class": per_image(_cross_entropy(classes, is_label), own.learns),
            "box": per_image(own.box_weights * (shifts + growths), own.learns),
        }


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(dim=2)
