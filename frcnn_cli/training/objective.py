"""All that a training step minimises."""

from torch import Tensor, nn

from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.ops.matching import Targets
from frcnn_cli.training.teacher import Imitation


class Objective(nn.Module):
    """The losses as a `forward`, which is the method that DDP follows."""

    def __init__(self, model: DetectionModel, teacher_width: int = 0) -> None:
        super().__init__()
        self.model = model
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
            return self.model.losses(batch, sizes, targets, proposals)
        maps: list[Tensor] = []
        with self.model.backbone.register_forward_hook(lambda *call: maps.extend(call[-1])):
            losses = self.model.losses(batch, sizes, targets, proposals)
        return losses | {"imitation": self.imitation(maps, teacher_features)}
