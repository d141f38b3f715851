"""The layers that give a region its mask (He et al., 2017, section 3 and figure 4)."""

from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import MaskHeadConfig
from frcnn_cli.models.heads.class_layers import ClassPairs, ClassSpecific, inherit_rows
from frcnn_cli.models.layers.blocks import convolution
from frcnn_cli.models.parts.poolers import RoIAlign
from frcnn_cli.models.structures import Features, FeatureSpec


class MaskHead(ClassSpecific):
    """Maps `Features`, `[N, R, 4]` boxes and their `[N, R]` labels to `[N, R, M, M]` logits."""

    def __init__(
        self,
        spec: FeatureSpec,
        backbone_channels: Sequence[int],
        config: MaskHeadConfig,
        class_count: int,
    ) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.fusion = None
        if levels := config.backbone_levels:
            self.fusion = _Fusion([spec.channels, *backbone_channels[:levels]], width)
            spec = spec._replace(channels=width, strides=spec.strides[:1])
        self.pooler = RoIAlign(spec, config.pooler)
        self.hidden = nn.Sequential()
        for depth in range(config.convolutions):
            inputs = width if depth else spec.channels
            if config.dilated:
                self.hidden.append(_DilatedBlock(width, 2**depth))
            else:
                self.hidden.extend(convolution(inputs, width, 3, batch_norm=config.batch_norm))
                self.hidden.append(nn.ReLU(inplace=True))
        # The paper's 2x2 deconvolution: each cell gives its four quarters, row by row.
        last = config.upsampled_width or width
        self.quarters = nn.Sequential(nn.Conv2d(width, 4 * last, 1), nn.ReLU(inplace=True))
        self.logits = nn.Linear(last, class_count if config.class_specific else 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, features: Features, boxes: Tensor, labels: Tensor) -> Tensor:
        if self.fusion:
            features = features._replace(maps=[self.fusion(features)])
        regions = self.pooler(features, boxes).permute(0, 3, 1, 2)
        size, width = self.config.pooler.size, self.logits.in_features
        quarters = self.quarters(self.hidden(regions)).permute(0, 2, 3, 1)
        logits = self._own_logits(quarters.reshape(-1, 4 * size * size, width), labels.flatten())
        logits = logits.float().reshape(-1, size, 2, 2).transpose(1, 2)
        return logits.reshape(-1, boxes.shape[1], 2 * size, 2 * size)

    def _own_logits(self, cells: Tensor, labels: Tensor) -> Tensor:
        """`[R, cells, 1]`, for each region's own class alone."""
        if not self.config.class_specific:
            return self.logits(cells)
        weights = F.embedding(labels, self.logits.weight).unsqueeze(2)
        return torch.baddbmm(
            F.embedding(labels, self.logits.bias[:, None])[:, None], cells, weights
        )

    def inherited_state(self, source: Self, pairs: ClassPairs) -> dict[str, Tensor]:
        kept = pairs if self.config.class_specific and source.config.class_specific else []
        old = source.logits.state_dict()
        return {
            f"logits.{name}": inherit_rows(new, old[name], kept, 1)
            for name, new in self.logits.state_dict().items()
        }


class _Fusion(nn.Module):
    """One map from the pyramid's finest and the backbone's, which keep more of the edges."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Sequential(*convolution(inputs, width, 1, batch_norm=True)) for inputs in channels
        )
        self.output = nn.Sequential(*convolution(width, width, 3, batch_norm=True), nn.ReLU())

    def forward(self, features: Features) -> Tensor:
        maps = zip(self.laterals, [features.maps[0], *features.backbone_maps], strict=True)
        pyramid, finest, *coarser = (lateral(level) for lateral, level in maps)
        total = pyramid + finest
        for level in coarser:
            total = total + F.interpolate(level, size=total.shape[2:], mode="bilinear")
        return self.output(total.relu())


class _DilatedBlock(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )

    def forward(self, regions: Tensor) -> Tensor:
        return regions + self.branch(regions)
