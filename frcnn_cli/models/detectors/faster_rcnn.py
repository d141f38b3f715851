"""Faster R-CNN (Ren et al., 2017): Fast R-CNN, with a network that proposes the regions."""

from frcnn_cli.models.config import FasterRCNNConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.rpn import RegionProposalNetwork
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.parts.poolers import build_pooler
from frcnn_cli.models.trunk import Trunk


class FasterRCNN(TwoStageDetector):
    """The RPN (section 3.1) and the RoI heads read the same maps (section 3.2)."""

    def __init__(self, config: FasterRCNNConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        rpn = RegionProposalNetwork(trunk.spec, config.rpn)
        pooler = build_pooler(trunk.spec, config.pooler)
        roi_heads = StandardRoIHeads(trunk.spec, pooler, config, class_count, pretrained)
        super().__init__(config, trunk, rpn, roi_heads, pretrained)
