"""The records of the dense detectors, which score every anchor and have no second stage."""

import math
from itertools import pairwise
from typing import Literal, Self

from msgspec.structs import replace

from frcnn_cli.errors import UsageError
from frcnn_cli.models.config.detectors import DetectorConfig
from frcnn_cli.models.config.parts import AnchorConfig, BoxCoderConfig, MatcherConfig
from frcnn_cli.models.config.record import Record
from frcnn_cli.models.config.trunk import FpnConfig

Shapes = tuple[tuple[tuple[float, float], ...], ...]
"""The width and height in pixels of a cell's anchors, for each level from the finest."""

LEAST_UNPADDED_SIDE = 300


class DenseConfig(DetectorConfig, frozen=True, kw_only=True):
    neck: FpnConfig | None = None
    candidates: int = 1000
    """How many of each level's best scores go into NMS; for SSD, of each class's."""

    @property
    def map_strides(self) -> tuple[int, ...]:
        return self.backbone.strides

    @property
    def takes_one_size(self) -> bool:
        """Whether its anchors are laid out for a canvas of just the input's size."""
        return False


class SubnetConfig(Record, frozen=True):
    """RetinaNet's layers past the FPN: the coarse levels, and the two subnets."""

    convolutions: int = 4
    separable: bool = False
    class_norm_groups: int = 0
    """Of the group norm after each convolution of that subnet; 0 for none."""
    box_norm_groups: int = 0
    p6_source: Literal["backbone", "pyramid"] = "backbone"


class RetinaNetConfig(DenseConfig, frozen=True, kw_only=True, tag="retinanet"):
    neck: FpnConfig | None = FpnConfig()
    subnets: SubnetConfig = SubnetConfig()
    pyramid_anchors: AnchorConfig
    matcher: MatcherConfig = MatcherConfig(0.5, 0.4, allow_low_quality_matches=True)
    box_coder: BoxCoderConfig = BoxCoderConfig(1.0, 1.0)
    focal_alpha: float = 0.25
    focal_gamma: float = 2.0
    box_loss: Literal["smooth-l1", "giou"] = "smooth-l1"
    smooth_l1_beta: float = 0.11

    @property
    def anchors(self) -> AnchorConfig:
        return self.pyramid_anchors

    def with_anchors(self, anchors: AnchorConfig) -> Self:
        return replace(self, pyramid_anchors=anchors)

    def layers(self) -> tuple[object, ...]:
        return *super().layers(), self.subnets, self.anchors.per_cell, len(self.anchors.sizes)


class DefaultBoxConfig(Record, frozen=True):
    """SSD's anchors (Liu et al., 2016, section 2.2)."""

    scales: tuple[float, ...]
    """Each level's, as a share of the input's side, and then one more."""
    ratios: tuple[tuple[float, ...], ...]
    """Each level's besides 1. Every ratio gives a wide box and a tall one."""
    steps: tuple[int, ...] = ()
    """Each level's spacing in pixels. By default a stretched input is divided evenly."""

    @property
    def shares(self) -> Shapes:
        """Each level's widths and heights, as shares of the input's."""
        levels = []
        for (scale, larger), ratios in zip(pairwise(self.scales), self.ratios, strict=True):
            shares = [(scale, scale), (between := math.sqrt(scale * larger), between)]
            for root in map(math.sqrt, ratios):
                shares += [(scale * root, scale / root), (scale / root, scale * root)]
            levels.append(tuple((min(x, 1.0), min(y, 1.0)) for x, y in shares))
        return tuple(levels)


class MultiboxConfig(Record, frozen=True):
    """SSD's layers past the backbone."""

    extra_widths: tuple[int, ...]
    """Of the further maps, each half the size of the one before."""
    unpadded: int = 0
    """So many of the last ones lose their border cells instead."""
    separable: bool = False
    """SSDLite's layers (Sandler et al., 2018, section 6.2)."""
    normalised: bool = False
    """Give each cell of the first map a learnt length."""


class SsdConfig(DenseConfig, frozen=True, kw_only=True, tag="ssd"):
    multibox: MultiboxConfig
    default_boxes: DefaultBoxConfig
    match_iou: float = 0.5
    negatives_per_positive: int = 3
    box_coder: BoxCoderConfig = BoxCoderConfig()

    @property
    def frame(self) -> tuple[int, int]:
        """The width and height of which the default boxes' sides are shares."""
        return self.input.stretch_to or (self.input.short_side, self.input.short_side)

    @property
    def shapes(self) -> Shapes:
        (width, height), levels = self.frame, self.default_boxes.shares
        return tuple(tuple((x * width, y * height) for x, y in level) for level in levels)

    @property
    def takes_one_size(self) -> bool:
        return self.input.stretch_to is not None

    def with_sides(self, short_side: int | None, long_side: int | None = None) -> Self:
        resized = super().with_sides(short_side, long_side)
        if self.multibox.unpadded and resized.input.short_side < LEAST_UNPADDED_SIDE:
            raise UsageError(f"SSD300's layers need a --size of {LEAST_UNPADDED_SIDE} or more.")
        return resized

    def layers(self) -> tuple[object, ...]:
        return *super().layers(), self.multibox, tuple(map(len, self.shapes))


class YoloLayersConfig(Record, frozen=True):
    """The convolutions between a classifier's maps and a YOLO's predictions."""

    width: int = 1024
    """Of the wide layers at the coarsest level."""
    depth: int = 2
    """How many wide layers a level has before its last."""
    separable: bool = False


class YoloV1Config(DenseConfig, frozen=True, kw_only=True, tag="yolov1"):
    hidden: YoloLayersConfig = YoloLayersConfig(depth=3)
    boxes_per_cell: int = 2
    grid: int | None = 7
    """Fully connected layers predict so many cells along each side. With None, a convolution
    predicts each cell of the map."""
    connected_width: int = 4096
    coordinate_weight: float = 5.0
    no_object_weight: float = 0.5

    @property
    def takes_one_size(self) -> bool:
        return self.grid is not None

    def layers(self) -> tuple[object, ...]:
        return *super().layers(), self.hidden, self.boxes_per_cell, self.grid, self.connected_width


class AnchoredYoloConfig(DenseConfig, frozen=True, kw_only=True):
    hidden: YoloLayersConfig | None = YoloLayersConfig()
    """None where the backbone is a whole Darknet network, which has its own."""
    shapes: Shapes
    ignore_iou: float
    """A predicted box that overlaps an object more is not trained as background."""
    centre_scales: tuple[float, ...] = ()
    """Darknet's `scale_x_y`: over how many cells each level's centres range. By default, 1."""

    def layers(self) -> tuple[object, ...]:
        return *super().layers(), self.hidden, tuple(map(len, self.shapes))


class YoloV2Config(AnchoredYoloConfig, frozen=True, kw_only=True, tag="yolov2"):
    ignore_iou: float = 0.6
    object_weight: float = 5.0
    rescore: bool = True
    """An object's confidence learns its box's IoU, and not 1."""


class YoloV3Config(AnchoredYoloConfig, frozen=True, kw_only=True, tag="yolov3"):
    ignore_iou: float = 0.5
