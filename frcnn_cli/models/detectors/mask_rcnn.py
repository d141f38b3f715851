"""Mask R-CNN (He et al., 2017): Faster R-CNN, with a branch that outlines each detection."""

import torch
import torch.nn.functional as F

from frcnn_cli.models.config import MaskRCNNConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.mask_head import MaskHead
from frcnn_cli.models.heads.region_loss import Minibatch
from frcnn_cli.models.heads.rpn import RegionProposalNetwork
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.losses import Loss, Losses
from frcnn_cli.models.parts.poolers import build_pooler
from frcnn_cli.models.structures import Features, Prediction, Stages
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.mask_targets import HAS_MASK, MASK_WINDOWS, MASKS, crop_masks
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.select import take

SLOT_STEP = 8
"""Empty slots are skipped in steps, since a new shape costs some setting up."""


class MaskRoIHeads(StandardRoIHeads):
    """Adds `masks [N, K, M, M]`: the probabilities within each detection's box."""

    def __init__(
        self, trunk: Trunk, config: MaskRCNNConfig, class_count: int, pretrained: bool
    ) -> None:
        spec = trunk.spec
        super().__init__(spec, build_pooler(spec, config.pooler), config, class_count, pretrained)
        channels = trunk.backbone.channels
        self.mask_head: MaskHead | None = MaskHead(spec, channels, config.mask_head, class_count)

    def extras(self, features: Features, found: Prediction, fixed_shapes: bool) -> Prediction:
        """The branch runs on the final boxes, which are fewer and better (section 3.1)."""
        if not self.mask_head:
            return {}
        slots = used = found["scores"].shape[1]
        if not fixed_shapes:
            used = min(slots, (int(found["counts"].max()) // SLOT_STEP + 1) * SLOT_STEP)
        logits = self.mask_head(features, found["boxes"][:, :used], found["labels"][:, :used])
        masks = logits.sigmoid() * (found["scores"][:, :used, None, None] > 0)
        return {"masks": F.pad(masks, (0, 0, 0, 0, 0, slots - used)) if used < slots else masks}

    def minibatch_losses(self, features: Features, regions: Minibatch, targets: Targets) -> Losses:
        losses = super().minibatch_losses(features, regions, targets)
        return losses | {"mask": self.mask_loss(features, regions, targets)}

    def mask_loss(self, features: Features, regions: Minibatch, targets: Targets) -> Loss:
        """Binary cross-entropy for each cell, of foreground regions whose object has a mask."""
        assert self.mask_head
        config = self.mask_head.config
        learns = regions.samples.foreground & targets.extras[HAS_MASK].gather(1, regions.target)
        order = learns.byte().argsort(dim=1, descending=True, stable=True)[:, : config.regions]
        learns, target = learns.gather(1, order), regions.target.gather(1, order)
        boxes = take(regions.boxes, order).detach()
        logits = self.mask_head(features, boxes, targets.labels.gather(1, target))
        masks, windows = targets.extras[MASKS], targets.extras[MASK_WINDOWS]
        truth = crop_masks(masks, windows, target, boxes, logits.shape[2], config.pooler.aligned)
        losses = F.binary_cross_entropy_with_logits(logits, truth, reduction="none")
        return Loss(torch.where(learns, losses.mean(dim=(2, 3)), 0).sum(), learns.sum().float())

    def stages(self) -> Stages:
        own: Stages = [("mask head", self.mask_head.forward)] if self.mask_head else []
        return super().stages() + own


class MaskRCNN(TwoStageDetector):
    roi_heads: MaskRoIHeads

    def __init__(self, config: MaskRCNNConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        rpn = RegionProposalNetwork(trunk.spec, config.rpn)
        roi_heads = MaskRoIHeads(trunk, config, class_count, pretrained)
        super().__init__(config, trunk, rpn, roi_heads, pretrained)

    def drop_mask_head(self) -> None:
        """For inference: from here on it predicts as a Faster R-CNN does."""
        self.config, self.roi_heads.mask_head = self.config.without_masks(), None
