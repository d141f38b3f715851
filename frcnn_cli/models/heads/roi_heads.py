"""The second stage: what any RoI heads offer, and the steps that they have in common."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from frcnn_cli.models.config import OutputConfig
from frcnn_cli.models.heads.box_head import PooledRegions
from frcnn_cli.models.heads.postprocess import exact_sigmoid, select_detections
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.parts.box_coder import BoxCoder
from frcnn_cli.models.parts.poolers import Pooler
from frcnn_cli.models.structures import Features, FeatureSpec, Prediction, Proposals, Stages
from frcnn_cli.ops.boxes import clip
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.pooling import dense_roi_align
from frcnn_cli.ops.select import PADDING_SCORE

SHORTCUT_SAMPLES = 6


class RoIHeads(nn.Module):
    """Turns `[N, R]` proposals into detections, or into losses."""

    def predict(
        self, features: Features, proposals: Proposals, sizes: Tensor, threshold: Tensor | float
    ) -> Prediction:
        raise NotImplementedError

    def losses(
        self, features: Features, proposals: Proposals, sizes: Tensor, targets: Targets
    ) -> Losses:
        raise NotImplementedError

    def extras(self, features: Features, found: Prediction, fixed_shapes: bool) -> Prediction:
        """Further outputs, from branches that run on the final detections."""
        return {}

    def stages(self) -> Stages:
        return []


class RegionReader(nn.Module):
    """A pooler, and beside it any shortcut: the backbone's last map, averaged over the box."""

    def __init__(self, spec: FeatureSpec, pooler: Pooler, shortcut_width: int) -> None:
        super().__init__()
        self.pooler, self.stride = pooler, spec.backbone_stride
        self.shortcut = None
        if shortcut_width:
            self.shortcut = nn.Conv2d(spec.backbone_channels, shortcut_width, 1)

    def forward(self, features: Features) -> Callable[[Tensor], PooledRegions]:
        """Do the work that regions share, and give the function that reads `[N, R, 4]` boxes."""
        narrowed = self.shortcut(features.backbone_output) if self.shortcut else None

        def read(boxes: Tensor) -> PooledRegions:
            mean = None
            if narrowed is not None:
                mean = dense_roi_align(narrowed, self.stride, boxes, 1, SHORTCUT_SAMPLES, True)
            return PooledRegions(self.pooler(features, boxes), mean)

        return read


def in_chunks(
    compute: Callable[[Tensor], Sequence[Tensor]], boxes: Tensor, at_once: int
) -> list[Tensor]:
    """`compute`'s `[N, R, ...]` results for `[N, R, 4]` boxes, with the memory of `at_once`."""
    chunks = [boxes] if torch.compiler.is_exporting() else boxes.split(at_once, dim=1)
    return [torch.cat(column, dim=1) for column in zip(*map(compute, chunks), strict=True)]


def detect_regions(
    probabilities: Tensor,
    deltas: Tensor,
    proposals: Proposals,
    box_coder: BoxCoder,
    sizes: Tensor,
    threshold: Tensor | float,
    config: OutputConfig,
) -> Prediction:
    """Refine the boxes and apply NMS, given `[N, R, 1 + C]` and `[N, R, C or 1, 4]`."""
    if config.objectness_power and proposals.objectness is not None:
        objectness = exact_sigmoid(proposals.objectness).unsqueeze(2)
        probabilities = probabilities * objectness**config.objectness_power
    scores = probabilities[..., 1:].transpose(1, 2)
    boxes = clip(box_coder.decode(deltas.transpose(1, 2), proposals.boxes.unsqueeze(1)), sizes)
    scores = torch.where(proposals.valid.unsqueeze(1), scores, PADDING_SCORE)
    return select_detections(boxes, scores, threshold, config)
