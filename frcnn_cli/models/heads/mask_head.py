"""The layers that give a region its mask (He et al., 2017, section 3 and figure 4)."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import MaskHeadConfig
from frcnn_cli.models.heads.class_layers import ClassPairs, ClassSpecific, inherit_rows
from frcnn_cli.models.layers.blocks import convolution


class MaskHead(ClassSpecific):
    """Maps pooled `[R, S, S, channels]` regions and their `[R]` labels to `[R, 2S, 2S]` logits."""

    def __init__(self, channels: int, config: MaskHeadConfig, class_count: int) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.hidden = nn.Sequential()
        for inputs in [channels] + [width] * (config.convolutions - 1):
            self.hidden.extend(convolution(inputs, width, 3, batch_norm=config.batch_norm))
            self.hidden.append(nn.ReLU(inplace=True))
        # The paper's 2x2 deconvolution: each cell gives its four quarters, row by row.
        self.quarters = nn.Sequential(nn.Conv2d(width, 4 * width, 1), nn.ReLU(inplace=True))
        self.logits = nn.Linear(width, class_count if config.class_specific else 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, regions: Tensor, labels: Tensor) -> Tensor:
        size = regions.shape[1]
        quarters = self.quarters(self.hidden(regions.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        quarters = quarters.reshape(-1, 4 * size * size, self.config.width)
        # Only each region's own class is computed.
        rows = labels if self.config.class_specific else torch.zeros_like(labels)
        weights = F.embedding(rows, self.logits.weight).unsqueeze(2)
        bias = F.embedding(rows, self.logits.bias.unsqueeze(1)).unsqueeze(2)
        logits = ((quarters @ weights).float() + bias).reshape(-1, size, 2, 2)
        return logits.transpose(1, 2).reshape(-1, 2 * size, 2 * size)

    def inherited_state(self, source: Self, pairs: ClassPairs) -> dict[str, Tensor]:
        kept = pairs if self.config.class_specific and source.config.class_specific else []
        old = source.logits.state_dict()
        return {
            f"logits.{name}": inherit_rows(new, old[name], kept, 1)
            for name, new in self.logits.state_dict().items()
        }
