"""The layers that classify a pooled region and refine its box (Girshick, 2015, section 2)."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import BackboneConfig, BoxHeadConfig, MlpConfig
from frcnn_cli.models.heads.class_layers import (
    ClassPairs,
    ClassSpecific,
    inherit_logits,
    inherit_rows,
)
from frcnn_cli.models.heads.postprocess import exact_sigmoid
from frcnn_cli.models.heads.region_networks import ClassifierTail, RegionMlp, RegionNetwork
from frcnn_cli.models.layers.blocks import normal_init


class RegionScores(NamedTuple):
    logits: Tensor  # [N, R, 1 + C]; the first is the background's, which has no box
    deltas: Tensor  # [N, R, C or 1, 4]


class PooledRegions(NamedTuple):
    pooled: Tensor  # [N * R, *shape]
    shortcut: Tensor | None  # [N * R, 1, 1, shortcut_width]


class BoxHead(ClassSpecific):
    """Hidden layers, and two sibling outputs: class logits and box deltas."""

    def __init__(
        self,
        shape: tuple[int, ...],
        config: BoxHeadConfig,
        class_count: int,
        backbone: BackboneConfig,
        pretrained: bool,
    ) -> None:
        super().__init__()
        self.config = config
        self.hidden: RegionNetwork = (
            RegionMlp(shape, config.hidden)
            if isinstance(config.hidden, MlpConfig)
            else ClassifierTail(shape, config.hidden, backbone, pretrained)
        )
        self.logits = nn.Linear(self.hidden.width + config.shortcut_width, 1 + class_count)
        normal_init(self.logits, 0.01)
        if config.regression != "none":
            width = math.prod(shape) if config.regression == "pooled" else self.hidden.width
            self.deltas = nn.Linear(width, 4 * (class_count if config.class_specific_boxes else 1))
            normal_init(self.deltas, 0.001)

    def describe(self, regions: PooledRegions) -> tuple[Tensor, Tensor]:
        """What the logits are computed from, and what the deltas are: `[N * R, ...]` each."""
        hidden = self.hidden(regions.pooled)
        for_deltas = hidden if self.config.regression == "hidden" else regions.pooled.flatten(1)
        if regions.shortcut is not None:
            hidden = torch.cat([hidden, regions.shortcut.flatten(1)], dim=1)
        return hidden, for_deltas

    def forward(self, regions: PooledRegions, boxes: Tensor) -> RegionScores:
        """Score the regions that were pooled from `[N, R, 4]` boxes."""
        for_logits, for_deltas = self.describe(regions)
        refines = self.config.regression != "none"
        deltas = self.deltas(for_deltas) if refines else torch.zeros_like(for_logits[:, :4])
        return RegionScores(
            self.logits(for_logits).float().unflatten(0, boxes.shape[:2]),
            deltas.float().unflatten(1, (-1, 4)).unflatten(0, boxes.shape[:2]),
        )

    def probabilities(self, logits: Tensor) -> Tensor:
        """`[N, R, 1 + C]`. Each class's SVM stands alone, with Platt's scaling in its weights."""
        return exact_sigmoid(logits) if self.config.scoring == "svm" else logits.softmax(dim=2)

    def inherited_state(self, source: Self, pairs: ClassPairs) -> dict[str, Tensor]:
        """An output starts afresh where its kind has changed: an SVM's margins are no logits."""
        ours, theirs = self.config, source.config
        logits, deltas = self.logits.state_dict(), {}
        if ours.scoring == theirs.scoring:
            old = source.logits.state_dict()
            logits = {name: inherit_logits(new, old[name], pairs) for name, new in logits.items()}
        if ours.regression != "none":
            deltas = self.deltas.state_dict()
        if deltas and ours.regression == theirs.regression:
            old = source.deltas.state_dict()
            kept = pairs if ours.class_specific_boxes and theirs.class_specific_boxes else []
            deltas = {name: inherit_rows(new, old[name], kept, 4) for name, new in deltas.items()}
        return {f"logits.{name}": value for name, value in logits.items()} | {
            f"deltas.{name}": value for name, value in deltas.items()
        }
