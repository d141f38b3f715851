"""What a detector is, as plain data: a record for each part. Imports no torch.

Change a record with `msgspec.structs.replace`.
"""

# ruff: noqa: F401
from frcnn_cli.models.config.detectors import DetectorConfig, TwoStageConfig, RpnDetectorConfig
from frcnn_cli.models.config.heads import RpnConfig, MlpConfig, ClassifierTailConfig, RoIHeadConfig, BoxHeadConfig, ScoreMapsConfig, OutputConfig
from frcnn_cli.models.config.input import InputConfig
from frcnn_cli.models.config.methods import RCNNConfig, SPPNetConfig, FastRCNNConfig, OneStageConfig, FasterRCNNConfig, RFCNConfig, CascadeStageConfig, CascadeRCNNConfig, ModelConfig, Architecture, Schedule, WITH_RPN
from frcnn_cli.models.config.parts import ProposalConfig, AnchorConfig, MatcherConfig, SamplerConfig, BoxCoderConfig, PoolerConfig, RoIPoolConfig, RoIAlignConfig, SpatialPyramidConfig, WarpConfig, PositionSensitiveConfig, SearchMode
from frcnn_cli.models.config.trunk import BackboneConfig, FpnConfig, CLASSIC_BACKBONES
