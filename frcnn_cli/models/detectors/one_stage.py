"""The OverFeat-style baseline of Ren et al., 2017 (section 4.1): every window is classified."""

from torch import Tensor

from frcnn_cli.models.config import AnchorConfig, OneStageConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.proposer import Proposer
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.parts.anchor_generator import AnchorGenerator
from frcnn_cli.models.parts.poolers import RoIPool
from frcnn_cli.models.structures import Features, Proposals
from frcnn_cli.models.trunk import build_trunk


class SlidingWindows(Proposer):
    """Proposes an RPN's `[A, 4]` anchors, with nothing to rank or move them."""

    def __init__(self, stride: int, config: AnchorConfig) -> None:
        super().__init__()
        self.stride, self.anchor_generator = stride, AnchorGenerator(config)

    def forward(self, features: Features) -> Tensor:
        rows, columns = (side // self.stride for side in features.batch.shape[2:])
        return self.anchor_generator(0, rows, columns, self.stride, features.batch).all()

    def propose(self, scan: Tensor, sizes: Tensor) -> Proposals:
        return Proposals.within(scan[None], sizes)


class OneStage(TwoStageDetector):
    """As the paper emulates it: Fast R-CNN's heads, on dense windows that nothing learns."""

    def __init__(self, config: OneStageConfig, class_count: int, pretrained: bool = False):
        trunk = build_trunk(config, pretrained)
        windows = SlidingWindows(trunk.spec.strides[0], config.windows)
        pooler = RoIPool(trunk.spec, config.pooler)
        roi_heads = StandardRoIHeads(trunk.spec, pooler, config, class_count, pretrained)
        super().__init__(config, trunk, windows, roi_heads, pretrained)
