"""The protocol that trainers, back ends and export know a detector by."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from frcnn_cli.models.backbones.base import Backbone
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.preprocess import Preprocess
from frcnn_cli.models.structures import Prediction, Stages
from frcnn_cli.ops.matching import Targets


class DetectionModel(nn.Module, ABC):
    """A subclass gives `predict` and `losses`, with no loop over images and with fixed shapes.

    Both take a normalised, padded `[N, 3, H, W]` batch and its `[N, 2]` sizes, and `[N, R, 4]`
    proposals where `config.proposals` asks for them.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.preprocess = Preprocess(config.input)

    @abstractmethod
    def predict(
        self,
        batch: Tensor,
        sizes: Tensor,
        proposals: Tensor | None = None,
        score_threshold: Tensor | None = None,
        fixed_shapes: bool = True,
    ) -> Prediction:
        """The detections scored above `score_threshold`, which by default is the model's own.

        Without `fixed_shapes` the work on padding may be skipped, which pays on the CPU.
        """

    @abstractmethod
    def losses(
        self, batch: Tensor, sizes: Tensor, targets: Targets, proposals: Tensor | None = None
    ) -> Losses:
        """Of the parts that are not frozen."""

    def stages(self) -> Stages:
        """What `frcnn bench` times apart."""
        return []

    @property
    def backbone(self) -> Backbone:
        """The one that the detections are scored from."""
        return next(part for part in self.modules() if isinstance(part, Backbone))

    def forward(
        self,
        images: Tensor,
        size: tuple[int, int] | None = None,
        score_threshold: Tensor | None = None,
        proposals: Tensor | None = None,
    ) -> Prediction:
        """The whole pipeline: uint8 RGB `[N, H, W, 3]` in, boxes in those pixels out."""
        inputs = self.preprocess(images, size, proposals)
        found = self.predict(inputs.batch, inputs.sizes, inputs.proposals, score_threshold)
        return inputs.restore(found)
