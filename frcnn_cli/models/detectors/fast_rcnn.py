"""Fast R-CNN (Girshick, 2015): one pass over the image, and each proposal pooled from its map."""

from frcnn_cli.models.config import FastRCNNConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.parts.poolers import RoIPool
from frcnn_cli.models.trunk import build_trunk


class FastRCNN(TwoStageDetector):
    """Takes `[N, R, 4]` proposals (section 2), at one scale or several (section 2.4)."""

    def __init__(self, config: FastRCNNConfig, class_count: int, pretrained: bool = False):
        trunk = build_trunk(config, pretrained)
        pooler = RoIPool(trunk.spec, config.pooler)
        roi_heads = StandardRoIHeads(trunk.spec, pooler, config, class_count, pretrained)
        super().__init__(config, trunk, None, roi_heads, pretrained)
