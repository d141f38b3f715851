"""R-FCN (Dai et al., 2016): no layer runs for each region, which only reads off shared maps."""

import torch
from torch import Tensor, nn

from frcnn_cli.models.box_head import Scored, start_small
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.trunk import Features
from frcnn_cli.ops.cell_pooling import position_sensitive_pool


class ScoreMaps(nn.Module):
    """For each bin of a region's grid, a map of every class's score and of the box's deltas."""

    def __init__(self, channels: int, width: int, bins: int, class_count: int) -> None:
        super().__init__()
        self.bins = bins
        self.hidden = nn.Sequential(nn.Conv2d(channels, width, 1), nn.ReLU(inplace=True))
        self.logits = nn.Conv2d(width, bins * (1 + class_count), 1)
        self.deltas = nn.Conv2d(width, bins * 4, 1)
        start_small(self.logits, 0.01)
        start_small(self.deltas, 0.01)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(features)
        parts = [layer(hidden).permute(0, 2, 3, 1) for layer in (self.logits, self.deltas)]
        by_bin = torch.cat([part.unflatten(3, (self.bins, -1)) for part in parts], dim=4)
        return by_bin.flatten(3).permute(0, 3, 1, 2)


class RFCN(FasterRCNN):
    """With no pyramid, the RPN reads conv4 and the score maps a dilated conv5."""

    def _new_head(self, class_count: int, pretrained: bool) -> nn.Module:
        config = self.config
        channels = self.channels if config.pyramid else self.backbone.channels[-1]
        return ScoreMaps(channels, config.head.widths[0], config.pooling.size**2, class_count)

    def features(self, batch: Tensor) -> Features:
        maps, top = super().features(batch)
        return Features(maps, self.head(maps[0] if self.config.pyramid else top))

    def pool(self, features: Features, boxes: Tensor) -> Tensor:
        stride, size = self.config.map_strides[0], self.config.pooling.size
        return position_sensitive_pool(features.top, stride, boxes, size)

    def score(self, features: Features, boxes: Tensor) -> Scored:
        votes = self.pool(features, boxes)
        return Scored(votes[..., :-4], votes[..., None, -4:], votes, votes)
