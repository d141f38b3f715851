"""Cascade R-CNN (Cai and Vasconcelos, 2018): each box head refines the boxes of the one before.

A head that is trained at a higher IoU gives tighter boxes, if its input is already that tight.
"""

from collections.abc import Callable

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from frcnn_cli.models.config import CascadeRCNNConfig, CascadeStageConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.box_head import BoxHead, PooledRegions
from frcnn_cli.models.heads.region_loss import RegionLoss
from frcnn_cli.models.heads.roi_heads import RegionReader, RoIHeads, detect_regions, in_chunks
from frcnn_cli.models.heads.rpn import RegionProposalNetwork
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.poolers import build_pooler
from frcnn_cli.models.structures import Features, FeatureSpec, Prediction, Proposals, Stages
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.matching import Targets


class CascadeStage(nn.Module):
    """A box head with its own IoU and box coder. All classes share its deltas."""

    def __init__(
        self,
        shape: tuple[int, ...],
        config: CascadeRCNNConfig,
        stage: CascadeStageConfig,
        class_count: int,
        pretrained: bool,
    ) -> None:
        super().__init__()
        matcher = replace(config.head.matcher, foreground_iou=stage.iou, background_iou=stage.iou)
        head = replace(
            config.head, matcher=matcher, box_coder=stage.box_coder, class_specific_boxes=False
        )
        self.box_head = BoxHead(shape, head, class_count, config.backbone, pretrained)
        self.loss, self.loss_weight = RegionLoss(head, head.regression != "none"), stage.loss_weight
        self.box_coder = BoxCoder(stage.box_coder)

    def refine(self, regions: Proposals, deltas: Tensor, sizes: Tensor) -> Proposals:
        """The next stage's input, from `[N, R, 1, 4]` deltas. No gradient passes through it."""
        moved = self.box_coder.decode(deltas.squeeze(2), regions.boxes).detach()
        boxes, valid, _ = Proposals.within(moved, sizes)
        return Proposals(boxes, valid & regions.valid, regions.objectness)


class CascadeRoIHeads(RoIHeads):
    """Cascaded regression (section 4.1) and cascaded detection (section 4.2)."""

    def __init__(
        self, spec: FeatureSpec, config: CascadeRCNNConfig, class_count: int, pretrained: bool
    ) -> None:
        super().__init__()
        pooler, self.output = build_pooler(spec, config.pooler), config.output
        self.reader = RegionReader(spec, pooler, config.head.shortcut_width)
        self._stages = [
            CascadeStage(pooler.shape, config, stage, class_count, pretrained)
            for stage in config.stages
        ]
        self.cascade = nn.ModuleList(self._stages)

    def _score(
        self, stage: CascadeStage, read: Callable[[Tensor], PooledRegions], regions: Proposals
    ) -> tuple[Tensor, Tensor]:
        logits, deltas = in_chunks(
            lambda boxes: stage.box_head(read(boxes), boxes),
            regions.boxes,
            self.reader.pooler.regions_at_once,
        )
        return stage.box_head.probabilities(logits), deltas

    def predict(
        self, features: Features, proposals: Proposals, sizes: Tensor, threshold: Tensor | float
    ) -> Prediction:
        """The last stage's boxes, with the mean of all stages' scores."""
        read, votes = self.reader(features), []
        for stage in self._stages:
            probabilities, deltas = self._score(stage, read, proposals)
            votes.append(probabilities)
            if stage is not self._stages[-1]:
                proposals = stage.refine(proposals, deltas, sizes)
        scores, coder = torch.stack(votes).mean(dim=0), self._stages[-1].box_coder
        return detect_regions(scores, deltas, proposals, coder, sizes, threshold, self.output)

    def losses(
        self, features: Features, proposals: Proposals, sizes: Tensor, targets: Targets
    ) -> Losses:
        """`class` and `box`, then `class_2` and so on. A stage trains on the last one's output."""
        read, losses = self.reader(features), {}
        for number, stage in enumerate(self._stages, 1):
            regions = stage.loss.sample(proposals, targets)
            scores = stage.box_head(read(regions.boxes), regions.boxes)
            for name, loss in stage.loss(scores, regions, targets).items():
                losses[f"{name}_{number}" if number > 1 else name] = loss.weighted(
                    stage.loss_weight
                )
            sampled = Proposals(regions.boxes, regions.samples.valid)
            proposals = stage.refine(sampled, scores.deltas, sizes)
        return losses

    def stages(self) -> Stages:
        heads: Stages = [("box head", stage.box_head.forward) for stage in self._stages]
        return self.reader.pooler.stages() + heads


class CascadeRCNN(TwoStageDetector):
    """Faster R-CNN with a cascade in place of its one box head (figure 3d)."""

    def __init__(self, config: CascadeRCNNConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        rpn = RegionProposalNetwork(trunk.spec, config.rpn)
        roi_heads = CascadeRoIHeads(trunk.spec, config, class_count, pretrained)
        super().__init__(config, trunk, rpn, roi_heads, pretrained)
