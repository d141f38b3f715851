"""SPP-net (He et al., 2015): R-CNN on one shared map, by pooling each region over several grids."""

import torch
from torch import Tensor

from frcnn_cli.models.fast_rcnn import FastRCNN
from frcnn_cli.models.trunk import Features
from frcnn_cli.ops.cell_pooling import roi_max_pool


class SPPNet(FastRCNN):
    """Fast R-CNN's pooling is this one with a single grid."""

    def pool(self, features: Features, boxes: Tensor) -> Tensor:
        boxes, scales = self.at_best_scale(boxes)
        # The cells whose centres lie inside the box; of a box too small for any, the nearest.
        low, high = (boxes / self.config.map_strides[0]).split(2, dim=2)
        last = (high.ceil() - 1).clamp(min=0)
        cells = torch.cat([torch.minimum(low.floor() + 1, last), last], dim=2)
        pyramid = [
            roi_max_pool(features.maps, [1] * len(features.maps), cells, scales, grid).flatten(1, 2)
            for grid in self.config.pooling.grids
        ]
        return torch.cat(pyramid, dim=1)
