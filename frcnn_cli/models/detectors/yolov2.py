"""YOLOv2 (Redmon and Farhadi, 2017): anchors on one map, a passthrough, and a softmax."""

from torch import Tensor

from frcnn_cli.models.config import YoloV2Config
from frcnn_cli.models.detectors.anchored_yolo import AnchoredYolo
from frcnn_cli.models.detectors.dense import Level, per_image
from frcnn_cli.models.heads.postprocess import exact_sigmoid
from frcnn_cli.models.heads.yolo_layers import Passthrough
from frcnn_cli.models.losses import Losses
from frcnn_cli.ops.matching import Targets


class YoloV2(AnchoredYolo):
    config: YoloV2Config
    layers = Passthrough

    def class_scores(self, logits: Tensor) -> Tensor:
        return exact_sigmoid(logits[..., :1]) * logits[..., 1:].softmax(dim=2)

    def level_losses(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Losses:
        """The paper states none; these have the gradients of Darknet's region layer."""
        own, config = self.assign(levels, sizes, targets), self.config
        shifts = (own.deltas[..., :2].sigmoid() - own.offsets).square()
        boxes = (shifts + (own.deltas[..., 2:] - own.growths).square()).sum(dim=2) / 2
        missed = own.logits[..., 0].sigmoid() - (own.overlap if config.rescore else 1)
        likelihoods = own.logits[..., 1:].log_softmax(dim=2).gather(2, targets.labels.unsqueeze(2))
        return {
            "object": per_image(config.object_weight * missed.square() / 2, own.learns),
            "no_object": per_image(own.objectness.sigmoid().square() / 2, own.background),
            "class": per_image(-likelihoods.squeeze(2), own.learns),
            "box": per_image(own.box_weights * boxes, own.learns),
        }
