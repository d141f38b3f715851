"""The first stage of a detector that finds its own regions."""

from typing import Any

from torch import Tensor, nn

from frcnn_cli.models.losses import Losses
from frcnn_cli.models.structures import Proposals, Stages
from frcnn_cli.ops.matching import Targets


class Proposer(nn.Module):
    """`forward` scans `Features` once; `propose` and `losses` both take what it gave."""

    def propose(self, scan: Any, sizes: Tensor) -> Proposals:
        raise NotImplementedError

    def losses(self, scan: Any, sizes: Tensor, targets: Targets) -> Losses:
        return {}

    def stages(self) -> Stages:
        return []
