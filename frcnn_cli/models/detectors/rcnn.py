"""R-CNN (Girshick et al., 2014): each proposal is cut out, warped and run through the network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.config import RCNNConfig, WarpConfig
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.parts.poolers import Pooler
from frcnn_cli.models.structures import Features, Stages
from frcnn_cli.models.trunk import Trunk

CONTEXT = 227 / 195
"""A crop shows this much more than its box: 16 pixels on each side, of 227."""


def warp(batch: Tensor, boxes: Tensor, side: int) -> Tensor:
    """`[N * R, 3, side, side]` crops. Beyond the image they are zero, which is the mean colour."""
    steps = ((torch.arange(side, device=boxes.device) + 0.5) / side - 0.5) * CONTEXT + 0.5
    x1, y1, x2, y2 = boxes.split(1, dim=2)
    x = 2 * (x1 + steps * (x2 - x1)) / batch.shape[3] - 1
    y = 2 * (y1 + steps * (y2 - y1)) / batch.shape[2] - 1
    grid = torch.stack(torch.broadcast_tensors(x[:, :, None, :], y[:, :, :, None]), dim=-1)
    crops = F.grid_sample(batch, grid.flatten(1, 2), align_corners=False)
    return crops.permute(0, 2, 3, 1).reshape(-1, side, side, 3).permute(0, 3, 1, 2)


class WarpingPooler(Pooler):
    """Runs the trunk on each region's own crop, up to pool5: `[N * R, size, size, D]`."""

    regions_at_once = 64

    def __init__(self, trunk: Trunk, config: WarpConfig) -> None:
        super().__init__()
        self.trunk, self.config = trunk, config
        self.shape = (config.size, config.size, trunk.spec.backbone_channels)

    def forward(self, features: Features, boxes: Tensor) -> Tensor:
        conv5 = self.trunk(warp(features.batch, boxes, self.config.crop_side)).backbone_output
        # The classifier's last pooling, on the cells that it would have with no padding.
        stride = conv5.shape[2] // self.config.size
        reach = (self.config.size - 1) * stride
        kernel = min(stride + 1, conv5.shape[2] - reach)
        first = (conv5.shape[2] - reach - kernel) // 2
        inner = slice(first, first + reach + kernel)
        return F.max_pool2d(conv5[:, :, inner, inner], kernel, stride).permute(0, 2, 3, 1)

    def stages(self) -> Stages:
        return [*self.trunk.stages(), *super().stages()]


class RCNN(TwoStageDetector):
    """Takes `[N, R, 4]` proposals, which share nothing but the pixels (section 2.1)."""

    def __init__(self, config: RCNNConfig, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        pooler = WarpingPooler(trunk, config.pooler)
        roi_heads = StandardRoIHeads(trunk.spec, pooler, config, class_count, pretrained)
        super().__init__(config, None, None, roi_heads, pretrained)
