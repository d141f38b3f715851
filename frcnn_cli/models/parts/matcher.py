"""Labelling anchors or regions by their IoU with the true boxes (Ren et al., 2017, 3.1.2)."""

from dataclasses import dataclass

from torch import Tensor

from frcnn_cli.models.config import MatcherConfig
from frcnn_cli.ops.matching import Matches, Targets, match


@dataclass(frozen=True)
class Matcher:
    config: MatcherConfig

    def __call__(self, boxes: Tensor, targets: Targets, valid: Tensor | None = None) -> Matches:
        """Label `[N or 1, A, 4]` boxes. Those outside the `[N, A]` mask `valid` get no label."""
        config = self.config
        target, foreground, background, overlap = match(
            boxes.detach(),
            targets,
            config.foreground_iou,
            config.background_iou,
            config.allow_low_quality_matches,
        )
        if config.least_background_iou:
            background = background & (overlap >= config.least_background_iou)
        if valid is not None:
            foreground, background = foreground & valid, background & valid
        return Matches(target, foreground, background, overlap)
