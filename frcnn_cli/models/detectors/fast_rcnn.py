"""Fast R-CNN (Girshick, 2015): one pass over the image, and each proposal pooled from its map."""

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.models.network import Network
from frcnn_cli.models.trunk import Features
from frcnn_cli.ops.boxes import area
from frcnn_cli.ops.cell_pooling import roi_max_pool

PRETRAINED_AREA = 224**2


class FastRCNN(Network):
    @property
    def _zooms(self) -> list[float]:
        rule = self.config.input
        return [side / rule.short_side for side in rule.scales] or [1.0]

    def features(self, batch: Tensor) -> Features:
        if not self.config.input.scales:
            return super().features(batch)
        by_scale = []
        for side in self.config.input.scales:
            size = [each * side // self.config.input.short_side for each in batch.shape[2:]]
            by_scale.append(super().features(F.interpolate(batch, size, mode="bilinear")))
        nearest = min(range(len(by_scale)), key=lambda scale: abs(self._zooms[scale] - 1))
        top = by_scale[nearest].top
        if self.shortcut:
            cells = [side // self.config.backbone.strides[-1] for side in batch.shape[2:]]
            top = F.interpolate(top, cells, mode="bilinear")
        return Features([each.maps[0] for each in by_scale], top)

    def at_best_scale(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Each box in the pixels of the scale where it looks most as in pretraining, and that."""
        zooms = torch.stack([torch.full_like(boxes[..., 0], zoom) for zoom in self._zooms], dim=-1)
        scales = (area(boxes).unsqueeze(-1) * zooms**2 - PRETRAINED_AREA).abs().argmin(dim=-1)
        return boxes * zooms.gather(2, scales.unsqueeze(-1)), scales

    def pool(self, features: Features, boxes: Tensor) -> Tensor:
        if not self.config.input.scales:
            return super().pool(features, boxes)
        strides = self.config.map_strides * len(features.maps)
        return roi_max_pool(
            features.maps, strides, *self.at_best_scale(boxes), self.config.pooling.size
        )
