"""Each method's record: the parts that it is made of. `models/detectors` has a file for each."""

from typing import Literal, Self, get_args

from msgspec.structs import asdict, replace

from frcnn_cli.models.config.dense import (
    RetinaNetConfig,
    SsdConfig,
    YoloV1Config,
    YoloV2Config,
    YoloV3Config,
)
from frcnn_cli.models.config.detectors import RpnDetectorConfig, TwoStageConfig
from frcnn_cli.models.config.heads import BoxHeadConfig, ScoreMapsConfig
from frcnn_cli.models.config.mask_head import MaskHeadConfig
from frcnn_cli.models.config.parts import (
    AnchorConfig,
    BoxCoderConfig,
    PositionSensitiveConfig,
    ProposalConfig,
    RoIAlignConfig,
    RoIPoolConfig,
    SpatialPyramidConfig,
    WarpConfig,
)
from frcnn_cli.models.config.record import Record


class RCNNConfig(TwoStageConfig, frozen=True, kw_only=True, tag="rcnn"):
    proposals: ProposalConfig = ProposalConfig()
    pooler: WarpConfig = WarpConfig()
    head: BoxHeadConfig


class SPPNetConfig(TwoStageConfig, frozen=True, kw_only=True, tag="sppnet"):
    proposals: ProposalConfig = ProposalConfig()
    pooler: SpatialPyramidConfig = SpatialPyramidConfig()
    head: BoxHeadConfig


class FastRCNNConfig(TwoStageConfig, frozen=True, kw_only=True, tag="fast-rcnn"):
    proposals: ProposalConfig = ProposalConfig()
    pooler: RoIPoolConfig = RoIPoolConfig()
    head: BoxHeadConfig


class OneStageConfig(TwoStageConfig, frozen=True, kw_only=True, tag="one-stage"):
    windows: AnchorConfig
    pooler: RoIPoolConfig = RoIPoolConfig()
    head: BoxHeadConfig

    @property
    def anchors(self) -> AnchorConfig:
        return self.windows

    def with_anchors(self, anchors: AnchorConfig) -> Self:
        return replace(self, windows=anchors)


class FasterRCNNConfig(RpnDetectorConfig, frozen=True, kw_only=True, tag="faster-rcnn"):
    pooler: RoIAlignConfig | RoIPoolConfig = RoIAlignConfig()
    head: BoxHeadConfig = BoxHeadConfig()

    @property
    def favours_onnx(self) -> bool:
        return self.input.gives_tiny_map(self.map_strides[: self.pooler.levels]) or self.is_light


class MaskRCNNConfig(FasterRCNNConfig, frozen=True, kw_only=True, tag="mask-rcnn"):
    mask_head: MaskHeadConfig = MaskHeadConfig()

    @property
    def masks(self) -> MaskHeadConfig:
        return self.mask_head

    def without_masks(self) -> FasterRCNNConfig:
        return FasterRCNNConfig(**{name: getattr(self, name) for name in _FASTER_FIELDS})

    def layers(self) -> tuple[object, ...]:
        return *super().layers(), replace(self.mask_head, regions=0)


_FASTER_FIELDS = FasterRCNNConfig.__struct_fields__


def with_mask_head(config: FasterRCNNConfig, head: MaskHeadConfig) -> MaskRCNNConfig:
    return MaskRCNNConfig(**asdict(config.without_masks()), mask_head=head)


class RFCNConfig(RpnDetectorConfig, frozen=True, kw_only=True, tag="rfcn"):
    pooler: PositionSensitiveConfig = PositionSensitiveConfig()
    head: ScoreMapsConfig


class CascadeStageConfig(Record, frozen=True):
    iou: float
    """Regions that overlap an object this much are the stage's foreground."""
    box_coder: BoxCoderConfig
    loss_weight: float


class CascadeRCNNConfig(RpnDetectorConfig, frozen=True, kw_only=True, tag="cascade-rcnn"):
    pooler: RoIAlignConfig | RoIPoolConfig = RoIAlignConfig()
    head: BoxHeadConfig = BoxHeadConfig(class_specific_boxes=False)
    """Every stage has one of this design, with the stage's own IoU and box coder."""
    stages: tuple[CascadeStageConfig, ...] = (
        CascadeStageConfig(0.5, BoxCoderConfig(10, 5), 1),
        CascadeStageConfig(0.6, BoxCoderConfig(20, 10), 0.5),
        CascadeStageConfig(0.7, BoxCoderConfig(30, 15), 0.25),
    )


DenseModelConfig = RetinaNetConfig | SsdConfig | YoloV1Config | YoloV2Config | YoloV3Config
ModelConfig = (
    FasterRCNNConfig | FastRCNNConfig | SPPNetConfig | RCNNConfig | RFCNConfig | OneStageConfig
    | CascadeRCNNConfig | MaskRCNNConfig | DenseModelConfig
)  # fmt: skip
Architecture = Literal[
    "faster-rcnn", "fast-rcnn", "sppnet", "rcnn", "rfcn", "one-stage", "cascade-rcnn", "mask-rcnn",
    "retinanet", "ssd", "yolov1", "yolov2", "yolov3",
]  # fmt: skip
Schedule = Literal["joint", "alternating", "non-approximate"]

WITH_RPN = tuple(
    str(kind.__struct_config__.tag)
    for kind in get_args(ModelConfig)
    if issubclass(kind, RpnDetectorConfig)
)
