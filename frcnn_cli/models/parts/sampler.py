"""Choosing the anchors or regions that an image's loss counts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from frcnn_cli.models.config import SamplerConfig
from frcnn_cli.ops.matching import Matches
from frcnn_cli.ops.sampling import Samples, sample
from frcnn_cli.ops.select import PADDING_SCORE, top_k


@dataclass(frozen=True)
class Sampler:
    """A balanced random draw (Girshick, 2015, section 2.3), or OHEM (Shrivastava et al., 2016)."""

    config: SamplerConfig

    def __call__(self, matches: Matches, seeds: Tensor) -> Samples:
        """The `[N, K]` candidates to score: for OHEM, all of them."""
        count = matches.target.shape[1] if self.config.ohem else self.config.count
        fraction = self.config.foreground_fraction
        return sample(matches.foreground, matches.background, count, fraction, seeds)

    def counted(self, valid: Tensor, losses: Tensor) -> Tensor:
        """Which of the `[N, K]` scored samples count: for OHEM, those of highest loss."""
        if not self.config.ohem:
            return valid
        losses = torch.where(valid, losses, PADDING_SCORE)
        return valid & (losses >= top_k(losses, self.config.count)[0][:, -1:])
