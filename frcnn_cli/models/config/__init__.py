"""What a detector is, as plain data: a record for each part. Imports no torch.

Change a record with `msgspec.structs.replace`.
"""

# ruff: noqa: F401
from frcnn_cli.models.config.dense import (
    AnchoredYoloConfig,
    DefaultBoxConfig,
    DenseConfig,
    MultiboxConfig,
    RetinaNetConfig,
    Shapes,
    SsdConfig,
    SubnetConfig,
    YoloLayersConfig,
    YoloV1Config,
    YoloV2Config,
    YoloV3Config,
)
from frcnn_cli.models.config.detectors import DetectorConfig, RpnDetectorConfig, TwoStageConfig
from frcnn_cli.models.config.heads import (
    BoxHeadConfig,
    ClassifierTailConfig,
    MlpConfig,
    OutputConfig,
    RoIHeadConfig,
    RpnConfig,
    ScoreMapsConfig,
)
from frcnn_cli.models.config.input import InputConfig
from frcnn_cli.models.config.mask_head import MaskHeadConfig
from frcnn_cli.models.config.methods import (
    WITH_RPN,
    Architecture,
    CascadeRCNNConfig,
    CascadeStageConfig,
    DenseModelConfig,
    FasterRCNNConfig,
    FastRCNNConfig,
    MaskRCNNConfig,
    ModelConfig,
    OneStageConfig,
    RCNNConfig,
    RFCNConfig,
    Schedule,
    SPPNetConfig,
)
from frcnn_cli.models.config.parts import (
    AnchorConfig,
    BoxCoderConfig,
    MatcherConfig,
    PoolerConfig,
    PositionSensitiveConfig,
    ProposalConfig,
    RoIAlignConfig,
    RoIPoolConfig,
    SamplerConfig,
    SearchMode,
    SpatialPyramidConfig,
    WarpConfig,
)
from frcnn_cli.models.config.trunk import CLASSIC_BACKBONES, BackboneConfig, FpnConfig
