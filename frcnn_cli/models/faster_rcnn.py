"""Faster R-CNN (Ren et al., 2017): a proposal network and a box head on one shared trunk."""

import torch
from torch import Tensor, nn

from frcnn_cli.models.backbone import Backbone
from frcnn_cli.models.box_head import BoxHead, Prediction
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.preprocess import Preprocess, size_rows
from frcnn_cli.models.pyramid import FeaturePyramid
from frcnn_cli.models.rpn import Proposals, RegionProposalNetwork, ScoredLevel
from frcnn_cli.ops.matching import Targets

SLOT_STEP = 24


class FasterRCNN(nn.Module):
    """`batch` is normalised and padded `[N, 3, H, W]`; `sizes` is each image's extent in it."""

    layer_dtype = torch.float32
    skips_empty_slots = False
    """Drop proposal slots that no image uses. It pays on the CPU, but shapes then follow data."""

    def __init__(self, config: ModelConfig, class_count: int, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.preprocess = Preprocess(config.input)
        self.backbone = Backbone(config.backbone, pretrained)
        self.pyramid: nn.Module = nn.Identity()
        channels = self.backbone.channels[-1]
        if config.pyramid:
            self.pyramid = FeaturePyramid(self.backbone.channels, config.pyramid)
            channels = config.pyramid.width
        self.rpn = RegionProposalNetwork(channels, config.rpn)
        self.shortcut = None
        if config.head.shortcut_width:
            self.shortcut = nn.Conv2d(self.backbone.channels[-1], config.head.shortcut_width, 1)
        self.head = BoxHead(channels, class_count, config, pretrained)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _scan(self, batch: Tensor) -> tuple[list[Tensor], list[ScoredLevel]]:
        """The maps to pool from, and the RPN's scores for every anchor."""
        batch = batch.to(self.layer_dtype).contiguous(memory_format=torch.channels_last)
        stages = self.backbone(batch)
        maps = self.pyramid(stages)
        scanned, strides = list(maps), list(self.backbone.strides)
        if self.config.pyramid and self.config.pyramid.subsampled_level:
            scanned.append(maps[-1][:, :, ::2, ::2])
            strides.append(2 * strides[-1])
        spacings = [(stride, stride) for stride in strides]
        if self.config.rpn.inferred_strides:
            height, width = batch.shape[2:]
            spacings = [(width // level.shape[3], height // level.shape[2]) for level in scanned]
        if self.shortcut:
            maps = [*maps, self.shortcut(stages[-1])]
        return maps, self.rpn(scanned, spacings)

    def predict(self, batch: Tensor, sizes: Tensor, floor: Tensor | None = None) -> Prediction:
        """The detections scored above `floor`, which by default is the model's own."""
        maps, levels = self._scan(batch)
        proposals = self.rpn.propose(levels, sizes)
        if self.skips_empty_slots:
            # In steps, since each new shape costs the kernels some setting up.
            used = (int(proposals.valid.sum(dim=1).max()) // SLOT_STEP + 1) * SLOT_STEP
            proposals = Proposals(proposals.boxes[:, :used], proposals.valid[:, :used])
        least = self.config.output.score_floor if floor is None else floor
        return self.head.predict(maps, proposals, sizes, least)

    def propose(self, batch: Tensor, sizes: Tensor) -> Prediction:
        """The first stage alone, as detections of class 0 whose scores give their rank."""
        boxes, valid = self.rpn.propose(self._scan(batch)[1], sizes)
        scores = valid / valid.cumsum(dim=1).clamp(min=1)
        return Prediction(
            boxes, scores, torch.zeros_like(valid, dtype=torch.long), valid.sum(dim=1)
        )

    def losses(self, batch: Tensor, sizes: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Approximate joint training: no gradient flows through the proposals' coordinates."""
        maps, levels = self._scan(batch)
        rpn_class, rpn_box = self.rpn.losses(levels, targets)
        head_class, head_box = self.head.losses(maps, self.rpn.propose(levels, sizes), targets)
        return {"rpn_class": rpn_class, "rpn_box": rpn_box, "class": head_class, "box": head_box}

    def forward(
        self, images: Tensor, size: tuple[int, int] | None = None, floor: Tensor | None = None
    ) -> Prediction:
        """The whole pipeline: uint8 RGB `[N, H, W, 3]` in, boxes in those pixels out."""
        batch, sizes = self.preprocess(images, size)
        given = size_rows(images, images.shape[2], images.shape[1])
        return self.predict(batch, sizes, floor).rescaled(sizes, given)
