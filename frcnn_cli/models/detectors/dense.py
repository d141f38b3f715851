"""What the dense detectors have in common: score and move every anchor, and keep the best."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import DenseModelConfig
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.postprocess import select_labelled
from frcnn_cli.models.losses import Loss, Losses
from frcnn_cli.models.parts.anchor_generator import AnchorGrid
from frcnn_cli.models.structures import Prediction, Stages
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.boxes import clip
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.select import PADDING_SCORE, take, top_k

HeadOutputs = list[tuple[Tensor, Tensor]]
"""Each level's `[N, H, W, anchors, ...]` logits and `[N, H, W, anchors, 4]` deltas."""


class Level(NamedTuple):
    """The network's verdict on every anchor of one map."""

    logits: Tensor  # [N, A, ...], from which the method works out each class's score
    deltas: Tensor  # [N, A, 4]
    anchors: AnchorGrid


class DenseDetector(DetectionModel):
    """A trunk, a head from its `Features` to `HeadOutputs`, and anchors at each of `strides`."""

    config: DenseModelConfig

    def __init__(
        self,
        config: DenseModelConfig,
        trunk: Trunk,
        head: nn.Module,
        anchor_generator: nn.Module,
        strides: tuple[int, ...],
    ) -> None:
        super().__init__(config)
        self.trunk, self.head = trunk, head
        self.anchor_generator, self.strides = anchor_generator, strides
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @abstractmethod
    def class_scores(self, logits: Tensor) -> Tensor:
        """`[N, R, C]` probabilities."""

    @abstractmethod
    def decode(self, deltas: Tensor, anchors: Tensor, level: int) -> Tensor:
        """`[N, R, 4]` boxes, from their deltas and their anchors on one level."""

    @abstractmethod
    def level_losses(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Losses:
        """The method's targets and loss."""

    def merit(self, logits: Tensor) -> Tensor:
        """`[N, A]` numbers that rank the anchors as their best scores do."""
        return self.class_scores(logits).amax(dim=2)

    def scan(self, batch: Tensor) -> list[Level]:
        levels = []
        for number, (logits, deltas) in enumerate(self.head(self.trunk(batch))):
            rows, columns = deltas.shape[1:3]
            anchors = self.anchor_generator(number, rows, columns, self.strides[number], batch)
            levels.append(Level(logits.flatten(1, 3), deltas.flatten(1, 3), anchors))
        return levels

    def all_boxes(self, levels: list[Level]) -> Tensor:
        """`[N, A, 4]`, over all levels."""
        boxes = [self.decode(each.deltas, each.anchors.all(), n) for n, each in enumerate(levels)]
        return torch.cat(boxes, dim=1)

    def predict(
        self,
        batch: Tensor,
        sizes: Tensor,
        proposals: Tensor | None = None,
        score_threshold: Tensor | None = None,
        fixed_shapes: bool = True,
    ) -> Prediction:
        own = self.config.output.score_threshold
        threshold = own if score_threshold is None else score_threshold
        return self.select(self.scan(batch), sizes, threshold, fixed_shapes)

    def select(
        self, levels: list[Level], sizes: Tensor, threshold: Tensor | float, fixed_shapes: bool
    ) -> Prediction:
        """NMS over each level's best pairs of an anchor and a class."""
        boxes, scores, labels = [], [], []
        for number, level in enumerate(levels):
            # The best pairs are among the best anchors, so only those are scored and decoded.
            merit, places = top_k(self.merit(level.logits), self.config.candidates)
            pairs = self.class_scores(take(level.logits, places))
            wanted = (merit > PADDING_SCORE).unsqueeze(2) & (pairs > threshold)
            best, index = top_k(
                torch.where(wanted, pairs, PADDING_SCORE).flatten(1), self.config.candidates
            )
            class_count = pairs.shape[2]
            row = index // class_count
            places = places.gather(1, row)
            boxes.append(self.decode(take(level.deltas, places), level.anchors.at(places), number))
            scores.append(best)
            labels.append(index - row * class_count)
        found = clip(torch.cat(boxes, 1), sizes), torch.cat(scores, 1), torch.cat(labels, 1)
        return select_labelled(*found, class_count, sizes, threshold, self.config.output)

    def losses(
        self, batch: Tensor, sizes: Tensor, targets: Targets, proposals: Tensor | None = None
    ) -> Losses:
        return self.level_losses(self.scan(batch), sizes, targets)

    def stages(self) -> Stages:
        trunk = self.trunk.stages()
        return [*(trunk if self.config.neck else trunk[:1]), ("dense head", self.head.forward)]


def joined(levels: list[Level]) -> tuple[Tensor, Tensor, Tensor]:
    """All levels' logits, deltas and `[A, 4]` anchors."""
    return (
        torch.cat([level.logits for level in levels], dim=1),
        torch.cat([level.deltas for level in levels], dim=1),
        torch.cat([level.anchors.all() for level in levels]),
    )


def per_image(losses: Tensor, counted: Tensor) -> Loss:
    """The sum of the `[N, R]` losses that are `counted`, with each image as one sample."""
    totals = torch.where(counted, losses, 0).sum(dim=1)
    return Loss(totals.sum(), torch.ones_like(totals).sum())
