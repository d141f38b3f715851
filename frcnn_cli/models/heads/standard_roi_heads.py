"""The RoI heads that pool each region and run one box head on it."""

from torch import Tensor

from frcnn_cli.models.config import BoxHeadConfig, TwoStageConfig
from frcnn_cli.models.heads.box_head import BoxHead
from frcnn_cli.models.heads.region_loss import Minibatch, RegionLoss
from frcnn_cli.models.heads.roi_heads import RegionReader, RoIHeads, detect_regions, in_chunks
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.poolers import Pooler
from frcnn_cli.models.structures import Features, FeatureSpec, Prediction, Proposals, Stages
from frcnn_cli.ops.matching import Targets


class StandardRoIHeads(RoIHeads):
    """Those of R-CNN, SPP-net, Fast R-CNN and Faster R-CNN, which differ in their pooler."""

    def __init__(
        self,
        spec: FeatureSpec,
        pooler: Pooler,
        config: TwoStageConfig,
        class_count: int,
        pretrained: bool,
    ) -> None:
        super().__init__()
        head = config.head
        assert isinstance(head, BoxHeadConfig)
        self.reader = RegionReader(spec, pooler, head.shortcut_width)
        self.box_head = BoxHead(pooler.shape, head, class_count, config.backbone, pretrained)
        self.loss = RegionLoss(head, head.regression != "none")
        self.box_coder, self.output = BoxCoder(head.box_coder), config.output

    def predict(
        self, features: Features, proposals: Proposals, sizes: Tensor, threshold: Tensor | float
    ) -> Prediction:
        read, at_once = self.reader(features), self.reader.pooler.regions_at_once
        logits, deltas = in_chunks(
            lambda boxes: self.box_head(read(boxes), boxes), proposals.boxes, at_once
        )
        scores = self.box_head.probabilities(logits)
        return detect_regions(
            scores, deltas, proposals, self.box_coder, sizes, threshold, self.output
        )

    def losses(
        self, features: Features, proposals: Proposals, sizes: Tensor, targets: Targets
    ) -> Losses:
        return self.minibatch_losses(features, self.loss.sample(proposals, targets), targets)

    def minibatch_losses(self, features: Features, regions: Minibatch, targets: Targets) -> Losses:
        scores = self.box_head(self.reader(features)(regions.boxes), regions.boxes)
        return self.loss(scores, regions, targets)

    def describe(self, features: Features, boxes: Tensor) -> list[Tensor]:
        """`BoxHead.describe` for `[N, R, 4]` boxes, as `[N, R, ...]`: what SVMs are fitted to."""
        read = self.reader(features)

        def of_chunk(chunk: Tensor) -> list[Tensor]:
            rows = self.box_head.describe(read(chunk))
            return [each.unflatten(0, chunk.shape[:2]) for each in rows]

        return in_chunks(of_chunk, boxes, self.reader.pooler.regions_at_once)

    def stages(self) -> Stages:
        return [*self.reader.pooler.stages(), ("box head", self.box_head.forward)]
