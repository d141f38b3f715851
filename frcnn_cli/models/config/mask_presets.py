"""Mask R-CNN's designs."""

from msgspec.structs import replace

from frcnn_cli.models.config import MaskHeadConfig, ModelConfig, RoIAlignConfig
from frcnn_cli.models.config.methods import with_mask_head
from frcnn_cli.models.config.presets import (
    COMPACT,
    FPN,
    TORCHVISION_RESNET,
    TORCHVISION_RESNET_V2,
)

LIGHT_MASK_HEAD = MaskHeadConfig(
    RoIAlignConfig(size=14, samples=1),
    width=48,
    convolutions=3,
    backbone_levels=2,
    dilated=True,
    class_specific=False,
    regions=16,
)

COMPACT_MASK = with_mask_head(COMPACT, LIGHT_MASK_HEAD)
MASK_FPN = with_mask_head(FPN, MaskHeadConfig())

_TORCHVISION_HEAD = MaskHeadConfig(RoIAlignConfig(size=14, aligned=False), snapped=True)
TORCHVISION_MASK = with_mask_head(TORCHVISION_RESNET, _TORCHVISION_HEAD)
TORCHVISION_MASK_V2 = with_mask_head(
    TORCHVISION_RESNET_V2, replace(_TORCHVISION_HEAD, batch_norm=True)
)

MASK_PRESETS: dict[str, ModelConfig] = {"compact-mask-rcnn": COMPACT_MASK}
MASK_PAPER_PRESETS: dict[str, ModelConfig] = {"mask-rcnn-fpn": MASK_FPN}
