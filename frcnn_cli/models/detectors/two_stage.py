"""What the R-CNN family has in common: find regions, score each one, keep the best."""

from typing import Any

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import ModelConfig, RpnDetectorConfig
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.proposer import Proposer
from frcnn_cli.models.heads.roi_heads import RoIHeads
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.structures import Features, Prediction, Proposals, Stages
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.matching import Targets

SLOT_STEP = 24


class TwoStageDetector(DetectionModel):
    """A trunk, a proposer and RoI heads.

    With no trunk, regions share only the pixels. With no proposer, they are an input. An RPN that
    is not `shared` reads a second trunk.
    """

    def __init__(
        self,
        config: ModelConfig,
        trunk: Trunk | None,
        proposer: Proposer | None,
        roi_heads: RoIHeads,
        pretrained: bool,
    ) -> None:
        super().__init__(config)
        unshared = isinstance(config, RpnDetectorConfig) and not config.rpn.shared
        # An optimiser's saved state goes by the order of the parameters, which is this one.
        self.trunk = trunk
        self.proposer_trunk = Trunk(config, pretrained) if unshared else None
        self.proposer = proposer
        self.roi_heads = roi_heads
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, batch: Tensor) -> Features:
        return self.trunk(batch) if self.trunk else Features(batch, [], batch)

    def _scan(self, batch: Tensor, features: Features | None) -> Any:
        assert self.proposer, f"{self.config.arch} must be given its proposals."
        if self.proposer_trunk:
            features = self.proposer_trunk(batch)
        return self.proposer(features or self.features(batch))

    def propose(self, batch: Tensor, sizes: Tensor, features: Features | None = None) -> Proposals:
        """The first stage alone. `features` spares a second pass of the trunk."""
        scan = self._scan(batch, features)
        assert self.proposer
        return self.proposer.propose(scan, sizes)

    def predict(
        self,
        batch: Tensor,
        sizes: Tensor,
        proposals: Tensor | None = None,
        score_threshold: Tensor | None = None,
        fixed_shapes: bool = True,
    ) -> Prediction:
        features = self.features(batch)
        if proposals is None:
            regions = self.propose(batch, sizes, features)
        else:
            regions = Proposals.within(proposals, sizes)
        if not fixed_shapes:
            regions = _without_padding(regions)
        own = self.config.output.score_threshold
        threshold = own if score_threshold is None else score_threshold
        found = self.roi_heads.predict(features, regions, sizes, threshold)
        return found | self.roi_heads.extras(features, found, fixed_shapes)

    def losses(
        self, batch: Tensor, sizes: Tensor, targets: Targets, proposals: Tensor | None = None
    ) -> Losses:
        """Of one stage in alternating training, and of both in joint (Ren et al., 2017, 3.2)."""
        features = self.features(batch) if _learns(self.roi_heads) else None
        losses: Losses = {}
        if proposals is not None:
            regions = Proposals.within(proposals, sizes)
        else:
            scan = self._scan(batch, features)
            assert self.proposer
            if _learns(self.proposer):
                losses = self.proposer.losses(scan, sizes, targets)
            if features:
                regions = self.proposer.propose(scan, sizes)
        if features:
            losses |= self.roi_heads.losses(features, regions, sizes, targets)
        return losses

    def stages(self) -> Stages:
        parts = (self.trunk, None if self.config.proposals else self.proposer, self.roi_heads)
        return [stage for part in parts if part for stage in part.stages()]


def _learns(part: nn.Module) -> bool:
    return any(weight.requires_grad for weight in part.parameters())


def _without_padding(regions: Proposals) -> Proposals:
    """Drop the slots that no image uses: in steps, since a new shape costs some setting up."""
    used = regions.valid.any(dim=0)
    last = int((used * torch.arange(len(used), device=used.device)).max())
    return regions.first((last // SLOT_STEP + 1) * SLOT_STEP)
