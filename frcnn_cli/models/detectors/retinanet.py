"""RetinaNet (Lin et al., 2017): two subnets on every level of an FPN, under the focal loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import RetinaNetConfig, SubnetConfig
from frcnn_cli.models.detectors.dense import DenseDetector, HeadOutputs, Level, joined, per_image
from frcnn_cli.models.heads.anchor_rows import AnchorRows, delta_rows
from frcnn_cli.models.heads.postprocess import exact_sigmoid
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.parts.anchor_generator import AnchorGenerator
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.matcher import Matcher
from frcnn_cli.models.structures import Features, FeatureSpec
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.boxes import paired_iou
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.select import take

PRIOR = 0.01
"""Every score starts here, so that the background does not swamp the first steps (section 3.3)."""


def _subnet(width: int, config: SubnetConfig, groups: int, last: AnchorRows) -> nn.Sequential:
    layers = nn.Sequential()
    for _ in range(config.convolutions):
        if config.separable:
            layers.append(depthwise := nn.Conv2d(width, width, 3, padding=1, groups=width))
            nn.init.kaiming_normal_(depthwise.weight, nonlinearity="linear")
        kernel = 1 if config.separable else 3
        layers.append(conv := nn.Conv2d(width, width, kernel, 1, kernel // 2, bias=not groups))
        nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
        if groups:
            layers.append(nn.GroupNorm(groups, width))
        layers.append(nn.ReLU(inplace=True))
    return layers.append(last)


class RetinaNetHead(nn.Module):
    """Adds P6 and P7 to the pyramid, and runs the same subnets on all levels (section 4)."""

    def __init__(self, spec: FeatureSpec, config: RetinaNetConfig, class_count: int) -> None:
        super().__init__()
        subnets, width, anchors = config.subnets, spec.channels, config.anchors.per_cell
        self.reads_backbone = subnets.p6_source == "backbone"
        self.p6 = nn.Conv2d(
            spec.backbone_channels if self.reads_backbone else width, width, 3, 2, 1
        )
        self.p7 = nn.Conv2d(width, width, 3, 2, 1)
        kernel, biases = 1 if subnets.separable else 3, [-math.log(1 / PRIOR - 1)] * class_count
        self.classes = _subnet(
            width, subnets, subnets.class_norm_groups, AnchorRows(width, kernel, anchors, biases, 0)
        )
        self.boxes = _subnet(
            width, subnets, subnets.box_norm_groups, delta_rows(width, kernel, anchors)
        )

    def forward(self, features: Features) -> HeadOutputs:
        p6 = self.p6(features.backbone_output if self.reads_backbone else features.maps[-1])
        maps = [*features.maps, p6, self.p7(p6.relu())]
        return [(self.classes(level), self.boxes(level)) for level in maps]


class RetinaNet(DenseDetector):
    config: RetinaNetConfig

    def __init__(self, config: RetinaNetConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        head, strides = RetinaNetHead(trunk.spec, config, class_count), trunk.spec.strides
        strides += (2 * strides[-1], 4 * strides[-1])
        super().__init__(config, trunk, head, AnchorGenerator(config.anchors), strides)
        self.matcher, self.box_coder = Matcher(config.matcher), BoxCoder(config.box_coder)

    def class_scores(self, logits: Tensor) -> Tensor:
        return exact_sigmoid(logits)

    def merit(self, logits: Tensor) -> Tensor:
        return logits.amax(dim=2)

    def decode(self, deltas: Tensor, anchors: Tensor, level: int) -> Tensor:
        return self.box_coder.decode(deltas, anchors)

    def level_losses(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Losses:
        """Over all anchors, divided by the number of each image's foreground ones (section 4.1)."""
        logits, deltas, anchors = joined(levels)
        target, foreground, background, _ = self.matcher(anchors[None], targets)
        share = 1 / foreground.sum(dim=1, keepdim=True).clamp(min=1)
        # Every class counts as absent, and then each object's own is put right.
        alpha, own = self.config.focal_alpha, targets.labels.gather(1, target).unsqueeze(2)
        own = logits.gather(2, own).squeeze(2)
        correction = alpha * self._focal(-own) - (1 - alpha) * self._focal(own)
        focal = (1 - alpha) * self._focal(logits).sum(dim=2) + foreground * correction
        truth = torch.where(foreground.unsqueeze(2), take(targets.boxes, target), anchors)
        return {
            "class": per_image(focal * share, foreground | background),
            "box": per_image(self._box_losses(deltas, anchors, truth) * share, foreground),
        }

    def _focal(self, logits: Tensor) -> Tensor:
        """The focal loss of scores that should be 0 (section 3.2)."""
        return logits.sigmoid() ** self.config.focal_gamma * F.softplus(logits)

    def _box_losses(self, deltas: Tensor, anchors: Tensor, truth: Tensor) -> Tensor:
        if self.config.box_loss == "giou":
            return 1 - paired_iou(self.box_coder.decode(deltas, anchors), truth, generalised=True)
        wanted, beta = self.box_coder.encode(truth, anchors), self.config.smooth_l1_beta
        return F.smooth_l1_loss(deltas, wanted, beta=beta, reduction="none").sum(dim=2)
