"""R-CNN (Girshick et al., 2014): each proposal is cut out, warped and run through the network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.network import Network
from frcnn_cli.models.trunk import Features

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


class RCNN(Network):
    regions_at_once = 64

    def features(self, batch: Tensor) -> Features:
        """Regions share nothing but the pixels, which is why this method is slow."""
        return Features([], batch)

    def pool(self, features: Features, boxes: Tensor) -> Tensor:
        rule = self.config.pooling
        crops = warp(features.top, boxes, rule.crop_side)
        conv5 = self.extract(crops.to(self.layer_dtype)).top
        # The classifier's last pooling, on the cells that it would have with no padding.
        stride = conv5.shape[2] // rule.size
        reach = (rule.size - 1) * stride
        kernel = min(stride + 1, conv5.shape[2] - reach)
        first = (conv5.shape[2] - reach - kernel) // 2
        inner = slice(first, first + reach + kernel)
        return F.max_pool2d(conv5[:, :, inner, inner], kernel, stride).permute(0, 2, 3, 1)
