"""SPP-net (He et al., 2015): R-CNN on one shared map, by pooling each region over several grids."""

import torch
from torch import Tensor

from frcnn_cli.models.config import SpatialPyramidConfig, SPPNetConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.parts.poolers import Pooler, at_best_scale
from frcnn_cli.models.structures import Features, FeatureSpec
from frcnn_cli.models.trunk import build_trunk
from frcnn_cli.ops.cell_pooling import roi_max_pool


class SpatialPyramidPooler(Pooler):
    """The maximum in each bin of every grid, as `[N * R, bins, D]` (section 2.2, appendix A)."""

    def __init__(self, spec: FeatureSpec, config: SpatialPyramidConfig) -> None:
        super().__init__()
        self.spec, self.grids = spec, config.grids
        self.shape = (sum(side**2 for side in config.grids), spec.channels)

    def forward(self, features: Features, boxes: Tensor) -> Tensor:
        boxes, scales = at_best_scale(boxes, self.spec.input)
        # The cells whose centres lie inside the box; of a box too small for any, the nearest.
        low, high = (boxes / self.spec.strides[0]).split(2, dim=2)
        last = (high.ceil() - 1).clamp(min=0)
        cells = torch.cat([torch.minimum(low.floor() + 1, last), last], dim=2)
        maps, strides = features.maps, [1] * len(features.maps)
        longest = self.spec.input.longest_padded_side / self.spec.strides[0]
        grids = [roi_max_pool(maps, strides, cells, scales, side, longest) for side in self.grids]
        return torch.cat([grid.flatten(1, 2) for grid in grids], dim=1)


class SPPNet(TwoStageDetector):
    """Takes `[N, R, 4]` proposals, and scores them with SVMs (section 4.1)."""

    def __init__(self, config: SPPNetConfig, class_count: int, pretrained: bool = False):
        trunk = build_trunk(config, pretrained)
        pooler = SpatialPyramidPooler(trunk.spec, config.pooler)
        roi_heads = StandardRoIHeads(trunk.spec, pooler, config, class_count, pretrained)
        super().__init__(config, trunk, None, roi_heads, pretrained)
