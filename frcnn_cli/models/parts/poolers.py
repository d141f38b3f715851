"""Giving each region features of one fixed shape."""

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import InputConfig, RoIAlignConfig, RoIPoolConfig
from frcnn_cli.models.structures import Features, FeatureSpec, Stages
from frcnn_cli.ops.boxes import area
from frcnn_cli.ops.cell_pooling import roi_max_pool
from frcnn_cli.ops.pooling import assign_levels, dense_roi_align, roi_align

PRETRAINED_AREA = 224**2


class Pooler(nn.Module):
    """Maps `Features` and `[N, R, 4]` boxes to `[N * R, *shape]`, with the channels last."""

    shape: tuple[int, ...]
    regions_at_once = 2048
    """Bounds the memory of inference."""

    def stages(self) -> Stages:
        return [("RoI pooling", self.forward)]


def at_best_scale(boxes: Tensor, config: InputConfig) -> tuple[Tensor, Tensor]:
    """Place `[N, R, 4]` boxes in an image pyramid, each where it looks most as in pretraining.

    Gives the boxes in the pixels of their scales, and the `[N, R]` numbers of those scales.
    """
    factors = [side / config.short_side for side in config.scales] or [1.0]
    zooms = torch.stack([torch.full_like(boxes[..., 0], zoom) for zoom in factors], dim=-1)
    scales = (area(boxes).unsqueeze(-1) * zooms**2 - PRETRAINED_AREA).abs().argmin(dim=-1)
    return boxes * zooms.gather(2, scales.unsqueeze(-1)), scales


class RoIPool(Pooler):
    """The maximum in each bin of a grid of whole cells (Girshick, 2015, section 2.1)."""

    def __init__(self, spec: FeatureSpec, config: RoIPoolConfig) -> None:
        super().__init__()
        self.config, self.input = config, spec.input
        self.strides = spec.strides[: config.levels]
        self.shape = (config.size, config.size, spec.channels)

    def forward(self, features: Features, boxes: Tensor) -> Tensor:
        maps, strides = features.maps, self.strides
        if self.input.scales:
            (boxes, levels), strides = at_best_scale(boxes, self.input), strides * len(maps)
        else:
            levels = assign_levels(boxes, len(strides), self.config.finest_size)
        size, longest = self.config.size, self.input.longest_padded_side
        return roi_max_pool(maps[: len(strides)], strides, boxes, levels, size, longest)


class RoIAlign(Pooler):
    """The mean of bilinear samples in each bin (He et al., 2017, section 3).

    A box is read from the level that suits its size (Lin et al., 2017, section 4.2).
    """

    def __init__(self, spec: FeatureSpec, config: RoIAlignConfig) -> None:
        super().__init__()
        self.config, self.strides = config, spec.strides[: config.levels]
        self.reads_tiny_map = spec.input.gives_tiny_map(self.strides)
        self.shape = (config.size, config.size, spec.channels)

    def forward(self, features: Features, boxes: Tensor) -> Tensor:
        config, maps = self.config, features.maps[: len(self.strides)]
        grid = (config.size, config.samples, config.aligned)
        if self.reads_tiny_map and torch.compiler.is_exporting():
            return dense_roi_align(maps[0], self.strides[0], boxes, *grid)
        levels = assign_levels(boxes, len(maps), config.finest_size)
        return roi_align(maps, self.strides, boxes, levels, *grid)


def build_pooler(spec: FeatureSpec, config: RoIAlignConfig | RoIPoolConfig) -> Pooler:
    return RoIAlign(spec, config) if isinstance(config, RoIAlignConfig) else RoIPool(spec, config)
