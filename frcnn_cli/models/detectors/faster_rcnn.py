"""Faster R-CNN (Ren et al., 2017): Fast R-CNN, with a network that proposes the regions."""

from torch import Tensor, nn

from frcnn_cli.models.network import Network
from frcnn_cli.models.regions import Proposals
from frcnn_cli.models.rpn import RegionProposalNetwork, ScoredLevel
from frcnn_cli.models.trunk import Features, Trunk
from frcnn_cli.ops.matching import Targets


def _learns(part: nn.Module) -> bool:
    return any(weight.requires_grad for weight in part.parameters())


class FasterRCNN(Network):
    def _add_proposer(self, pretrained: bool) -> None:
        self.rpn_trunk = None if self.config.rpn.shared else Trunk(self.config, pretrained)
        self.rpn = RegionProposalNetwork(self.channels, self.config.rpn)

    def _score_anchors(self, batch: Tensor, features: Features | None) -> list[ScoredLevel]:
        if self.rpn_trunk or features is None:
            features = (self.rpn_trunk or self).extract(batch.to(self.layer_dtype))
        maps, strides = list(features.maps), list(self.config.map_strides)
        if self.config.pyramid and self.config.pyramid.subsampled_level:
            maps.append(maps[-1][:, :, ::2, ::2])
            strides.append(2 * strides[-1])
        spacings = [(stride, stride) for stride in strides]
        if self.config.rpn.inferred_strides:
            height, width = batch.shape[2:]
            spacings = [(width // level.shape[3], height // level.shape[2]) for level in maps]
        return self.rpn(maps, spacings)

    def regions(self, batch: Tensor, sizes: Tensor, features: Features) -> Proposals:
        return self.rpn.propose(self._score_anchors(batch, features), sizes)

    def losses(
        self, batch: Tensor, sizes: Tensor, targets: Targets, given: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Of the parts that are not frozen: one in alternating training, both in joint."""
        features = self.features(batch) if _learns(self.head) else None
        levels = self._score_anchors(batch, features)
        losses = self.rpn.losses(levels, sizes, targets) if _learns(self.rpn) else {}
        if features:
            losses |= self.head_losses(features, self.rpn.propose(levels, sizes), targets)
        return losses
