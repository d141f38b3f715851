"""R-FCN (Dai et al., 2016): no layer runs for each region, which only reads off shared maps."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import RFCNConfig, ScoreMapsConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.box_head import RegionScores
from frcnn_cli.models.heads.class_layers import ClassPairs, ClassSpecific, inherit_logits
from frcnn_cli.models.heads.region_loss import RegionLoss
from frcnn_cli.models.heads.roi_heads import RoIHeads, detect_regions, in_chunks
from frcnn_cli.models.heads.rpn import RegionProposalNetwork
from frcnn_cli.models.layers.blocks import normal_init
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.poolers import Pooler
from frcnn_cli.models.structures import Features, FeatureSpec, Prediction, Proposals, Stages
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.cell_pooling import position_sensitive_pool
from frcnn_cli.ops.matching import Targets


class ScoreMaps(ClassSpecific):
    """For each bin of a region's grid, a map of every class's score and of the box's deltas.

    Maps `[N, channels, H, W]` and any shortcut's channels to `[N, bins * (1 + C + 4), H, W]`.
    """

    def __init__(self, channels: int, config: ScoreMapsConfig, bins: int, class_count: int) -> None:
        super().__init__()
        self.bins, width = bins, config.width
        self.hidden = nn.Sequential(nn.Conv2d(channels, width, 1), nn.ReLU(inplace=True))
        self.logits = nn.Conv2d(width + config.shortcut_width, bins * (1 + class_count), 1)
        self.deltas = nn.Conv2d(width + config.shortcut_width, bins * 4, 1)
        normal_init(self.logits, 0.01)
        normal_init(self.deltas, 0.01)

    def forward(self, features: Tensor, shortcut: Tensor | None) -> Tensor:
        hidden = self.hidden(features)
        if shortcut is not None:
            shortcut = F.interpolate(shortcut, size=hidden.shape[2:], mode="bilinear")
            hidden = torch.cat([hidden, shortcut], dim=1)
        parts = [layer(hidden).permute(0, 2, 3, 1) for layer in (self.logits, self.deltas)]
        by_bin = torch.cat([part.unflatten(3, (self.bins, -1)) for part in parts], dim=4)
        return by_bin.flatten(3).permute(0, 3, 1, 2)

    def inherited_state(self, source: Self, pairs: ClassPairs) -> dict[str, Tensor]:
        old = source.logits.state_dict()
        return {
            f"logits.{name}": inherit_logits(new, old[name], pairs, self.bins)
            for name, new in self.logits.state_dict().items()
        }


class PositionSensitiveHeads(RoIHeads):
    """Each bin of a region averages its own score maps, and the bins vote (section 2)."""

    def __init__(self, spec: FeatureSpec, config: RFCNConfig, class_count: int) -> None:
        super().__init__()
        self.config, self.stride = config, spec.strides[0]
        channels = spec.channels if config.neck else spec.backbone_channels
        self.score_maps = ScoreMaps(channels, config.head, config.pooler.size**2, class_count)
        self.shortcut = None
        if width := config.head.shortcut_width:
            self.shortcut = nn.Conv2d(spec.backbone_channels, width, 1)
        self.loss, self.box_coder = RegionLoss(config.head), BoxCoder(config.head.box_coder)

    def _maps(self, features: Features) -> Tensor:
        last = features.backbone_output
        shortcut = self.shortcut(last) if self.shortcut else None
        return self.score_maps(features.maps[0] if self.config.neck else last, shortcut)

    def vote(self, maps: Tensor, boxes: Tensor) -> RegionScores:
        votes = position_sensitive_pool(maps, self.stride, boxes, self.config.pooler.size)
        return RegionScores(votes[..., :-4], votes[..., None, -4:])

    def predict(
        self, features: Features, proposals: Proposals, sizes: Tensor, threshold: Tensor | float
    ) -> Prediction:
        maps, output = self._maps(features), self.config.output
        logits, deltas = in_chunks(
            lambda boxes: self.vote(maps, boxes), proposals.boxes, Pooler.regions_at_once
        )
        scores = logits.softmax(dim=2)
        return detect_regions(scores, deltas, proposals, self.box_coder, sizes, threshold, output)

    def losses(
        self, features: Features, proposals: Proposals, sizes: Tensor, targets: Targets
    ) -> Losses:
        regions = self.loss.sample(proposals, targets)
        return self.loss(self.vote(self._maps(features), regions.boxes), regions, targets)

    def stages(self) -> Stages:
        return [("RoI pooling", self.vote), ("box head", self.score_maps.forward)]


class RFCN(TwoStageDetector):
    """With no neck, the RPN reads conv4 and the score maps a dilated conv5."""

    def __init__(self, config: RFCNConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        rpn = RegionProposalNetwork(trunk.spec, config.rpn)
        roi_heads = PositionSensitiveHeads(trunk.spec, config, class_count)
        super().__init__(config, trunk, rpn, roi_heads, pretrained)
