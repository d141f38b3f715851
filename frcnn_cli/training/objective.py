"""All that a training step minimises."""

from torch import Tensor, nn

from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.mask_rcnn import MaskRCNN, MaskRoIHeads
from frcnn_cli.models.losses import mean_losses
from frcnn_cli.ops.matching import Targets
from frcnn_cli.training.ddp import mean_over_processes
from frcnn_cli.training.teacher import Imitation


class Objective(nn.Module):
    """The losses as a `forward`, which is the method that DDP follows.

    A `replicated` one divides by the count of samples in all processes' batches.
    """

    def __init__(
        self, model: DetectionModel, teacher_width: int = 0, replicated: bool = False
    ) -> None:
        super().__init__()
        self.model = model
        self._mean_count = mean_over_processes if replicated else None
        self.imitation = None
        if teacher_width:
            self.imitation = Imitation(model.backbone.channels, teacher_width)

    def forward(
        self,
        batch: Tensor,
        sizes: Tensor,
        targets: Targets,
        proposals: Tensor | None = None,
        teacher_features: Tensor | None = None,
    ) -> dict[str, Tensor]:
        if not self.imitation:
            return mean_losses(
                self.model.losses(batch, sizes, targets, proposals), self._mean_count
            )
        maps: list[Tensor] = []
        with self.model.backbone.register_forward_hook(lambda *call: maps.extend(call[-1])):
            losses = self.model.losses(batch, sizes, targets, proposals)
        return mean_losses(losses, self._mean_count) | {
            "imitation": self.imitation(maps, teacher_features)
        }


class MaskObjective(Objective):
    """For a model whose boxes are frozen: neither the box head nor any loss of boxes runs."""

    def forward(
        self,
        batch: Tensor,
        sizes: Tensor,
        targets: Targets,
        proposals: Tensor | None = None,
        teacher_features: Tensor | None = None,
    ) -> dict[str, Tensor]:
        model = self.model
        assert isinstance(model, MaskRCNN) and isinstance(model.roi_heads, MaskRoIHeads)
        heads, features = model.roi_heads, model.features(batch)
        regions = heads.loss.sample(model.propose(batch, sizes, features), targets)
        return mean_losses({"mask": heads.mask_loss(features, regions, targets)}, self._mean_count)
