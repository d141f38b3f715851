"""What the whole family has in common: find regions, score each one, keep the best."""

import torch
from torch import Tensor, nn

from frcnn_cli.models.box_head import BoxHead, Scored
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.preprocess import Preprocess, size_rows
from frcnn_cli.models.region_losses import region_losses
from frcnn_cli.models.regions import Prediction, Proposals, rescale, select_detections
from frcnn_cli.models.trunk import Features, Trunk
from frcnn_cli.ops.boxes import clip, decode
from frcnn_cli.ops.cell_pooling import roi_max_pool
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.pooling import assign_levels, dense_roi_align, roi_align
from frcnn_cli.ops.select import ABSENT

SLOT_STEP = 24
SHORTCUT_SAMPLES = 6


def _sigmoid(logits: Tensor) -> Tensor:
    """Spelt out, since ONNX Runtime's own rounds the faint scores to ties."""
    return 1 / (1 + (-logits).clamp(max=80).exp())


class Network(Trunk):
    """`batch` is normalised and padded `[N, 3, H, W]`; `sizes` is each image's extent in it.

    `given` holds `[N, R, 4]` proposals from outside, for the methods that take them.
    """

    layer_dtype = torch.float32
    skips_empty_slots = False
    """Drop proposal slots that no image uses. It pays on the CPU, but shapes then follow data."""
    regions_at_once = 2048
    """Bounds the memory of inference."""

    def __init__(self, config: ModelConfig, class_count: int, pretrained: bool = False) -> None:
        super().__init__(config, pretrained)
        self.preprocess = Preprocess(config.input)
        self._add_proposer(pretrained)
        self.shortcut = None
        if config.head.shortcut_width:
            self.shortcut = nn.Conv2d(self.backbone.channels[-1], config.head.shortcut_width, 1)
        self.head = self._new_head(class_count, pretrained)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _add_proposer(self, pretrained: bool) -> None:
        """Create whatever the method finds its own regions with."""

    def _new_head(self, class_count: int, pretrained: bool) -> nn.Module:
        return BoxHead(self.channels, class_count, self.config, pretrained)

    def features(self, batch: Tensor) -> Features:
        """The work that all of an image's regions share."""
        maps, top = self.extract(batch.to(self.layer_dtype))
        return Features(maps, self.shortcut(top) if self.shortcut else top)

    def regions(self, batch: Tensor, sizes: Tensor, features: Features) -> Proposals:
        raise TypeError(f"{self.config.arch} must be given its proposals.")

    def _scan(
        self, batch: Tensor, sizes: Tensor, given: Tensor | None
    ) -> tuple[Features, Proposals]:
        features = self.features(batch)
        if given is None:
            return features, self.regions(batch, sizes, features)
        return features, Proposals.within(given, sizes)

    def pool(self, features: Features, boxes: Tensor) -> Tensor:
        """`[N * R, size, size, C]` for `[N, R, 4]` regions."""
        rule = self.config.pooling
        maps, strides = features.maps[: rule.levels], self.config.map_strides[: rule.levels]
        levels = assign_levels(boxes, len(maps), rule.finest_size)
        if rule.kind == "max":
            return roi_max_pool(maps, strides, boxes, levels, rule.size)
        if self.config.pools_from_tiny_map and torch.compiler.is_exporting():
            return dense_roi_align(
                maps[0], strides[0], boxes, rule.size, rule.samples, rule.aligned
            )
        return roi_align(maps, strides, boxes, levels, rule.size, rule.samples, rule.aligned)

    def score(self, features: Features, boxes: Tensor) -> Scored:
        shortcut = None
        if self.shortcut:
            stride = self.config.backbone.strides[-1]
            shortcut = dense_roi_align(features.top, stride, boxes, 1, SHORTCUT_SAMPLES, True)
        return self.head(self.pool(features, boxes), shortcut).per_image(boxes)

    def score_all(self, features: Features, boxes: Tensor, *fields: str) -> list[Tensor]:
        """Those fields of `score`, for any number of regions."""
        whole = torch.compiler.is_exporting()
        parts = [boxes] if whole else boxes.split(self.regions_at_once, dim=1)
        scored = (self.score(features, part) for part in parts)
        kept = [[getattr(each, field) for field in fields] for each in scored]
        return [torch.cat(column, dim=1) for column in zip(*kept, strict=True)]

    def predict(
        self, batch: Tensor, sizes: Tensor, given: Tensor | None = None, floor: Tensor | None = None
    ) -> Prediction:
        """The detections scored above `floor`, which by default is the model's own."""
        head, output = self.config.head, self.config.output
        features, proposals = self._scan(batch, sizes, given)
        if self.skips_empty_slots:
            # In steps, since each new shape costs the kernels some setting up.
            last = int((proposals.valid.any(dim=0) * torch.arange(proposals.valid.shape[1])).max())
            proposals = proposals.first((last // SLOT_STEP + 1) * SLOT_STEP)
        regions, valid, objectness = proposals
        logits, deltas = self.score_all(features, regions, "logits", "deltas")
        scores = _sigmoid(logits) if head.scoring == "svm" else logits.softmax(dim=2)
        if output.objectness_power and objectness is not None:
            scores = scores * _sigmoid(objectness).unsqueeze(2) ** output.objectness_power
        scores = scores[..., 1:].transpose(1, 2)
        boxes = clip(
            decode(deltas.transpose(1, 2), regions.unsqueeze(1), head.delta_weights), sizes
        )
        scores = torch.where(valid.unsqueeze(1), scores, ABSENT)
        return select_detections(
            boxes, scores, output.score_floor if floor is None else floor, output
        )

    def propose(self, batch: Tensor, sizes: Tensor) -> Prediction:
        """The first stage alone, as detections of class 0 whose scores give their rank."""
        boxes, valid, _ = self._scan(batch, sizes, None)[1]
        scores = valid / valid.cumsum(dim=1).clamp(min=1)
        return Prediction(
            boxes, scores, torch.zeros_like(valid, dtype=torch.long), valid.sum(dim=1)
        )

    def losses(
        self, batch: Tensor, sizes: Tensor, targets: Targets, given: Tensor | None = None
    ) -> dict[str, Tensor]:
        return self.head_losses(*self._scan(batch, sizes, given), targets)

    def head_losses(
        self, features: Features, proposals: Proposals, targets: Targets
    ) -> dict[str, Tensor]:
        return region_losses(
            lambda boxes: self.score(features, boxes), proposals, targets, self.config.head
        )

    def forward(
        self,
        images: Tensor,
        size: tuple[int, int] | None = None,
        floor: Tensor | None = None,
        given: Tensor | None = None,
    ) -> Prediction:
        """The whole pipeline: uint8 RGB `[N, H, W, 3]` in, boxes in those pixels out."""
        batch, sizes = self.preprocess(images, size)
        full = size_rows(images, images.shape[2], images.shape[1])
        given = None if given is None else rescale(given, full, sizes)
        return self.predict(batch, sizes, given, floor).rescaled(sizes, full)
