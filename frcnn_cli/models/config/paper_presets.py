"""Each paper's own design. `training/preset_recipes.py` has their schedules."""

from msgspec.structs import replace

from frcnn_cli.models.config import (
    BackboneConfig,
    ClassifierTailConfig,
    FasterRCNNConfig,
    FastRCNNConfig,
    InputConfig,
    MatcherConfig,
    MlpConfig,
    ModelConfig,
    OneStageConfig,
    RCNNConfig,
    RFCNConfig,
    RoIPoolConfig,
    SamplerConfig,
    ScoreMapsConfig,
    SPPNetConfig,
)
from frcnn_cli.models.config.presets import FPN, RESNET_C4, VGG16, on_trunk_of

_RPN = replace(VGG16.rpn, min_side=16, ignores_outside=True)

FASTER_VGG16 = replace(
    VGG16, rpn=_RPN, head=replace(VGG16.head, hidden=ClassifierTailConfig("vgg-fc", dropout=0.5))
)
FASTER_ZF = replace(
    FASTER_VGG16,
    backbone=BackboneConfig("zf", (16,), frozen_stride=0),
    rpn=replace(_RPN, width=256),
    pooler=RoIPoolConfig(6),
    head=replace(VGG16.head, hidden=MlpConfig((4096, 4096), dropout=0.5)),
)
FASTER_ALEXNET = replace(
    FASTER_ZF,
    backbone=BackboneConfig("alexnet", (16,), frozen_stride=4),
    head=replace(VGG16.head, hidden=ClassifierTailConfig("alexnet-fc", dropout=0.5)),
)
FASTER_RESNET50 = replace(
    RESNET_C4,
    rpn=_RPN,
    pooler=RoIPoolConfig(14),
    head=replace(RESNET_C4.head, smooth_l1_beta=1.0),
    output=VGG16.output,
)
FASTER_RESNET101 = replace(FASTER_RESNET50, backbone=BackboneConfig("resnet101.a1_in1k", (16,)))
FASTER_FPN = replace(FPN, pooler=RoIPoolConfig())

_DILATED_RESNET101 = replace(FASTER_RESNET101.backbone, strides=(16, 16), dilated=True)
RFCN_RESNET101 = RFCNConfig(
    **on_trunk_of(FASTER_RESNET101, backbone=_DILATED_RESNET101),
    rpn=replace(_RPN, train_pre_nms_top_n=6000, train_post_nms_top_n=300),
    head=ScoreMapsConfig(sampler=SamplerConfig(128, 1, ohem=True), smooth_l1_beta=1.0),
)


def _fast(faster: FasterRCNNConfig) -> FastRCNNConfig:
    near_objects = MatcherConfig(least_background_iou=0.1)
    return FastRCNNConfig(
        **on_trunk_of(faster),
        pooler=RoIPoolConfig(faster.pooler.size),
        head=replace(faster.head, matcher=near_objects, sampler=SamplerConfig(64, 0.25)),
    )


_FAST_ZF = _fast(FASTER_ZF)

SPPNET_ZF = SPPNetConfig(
    **on_trunk_of(
        FASTER_ZF,
        backbone=replace(FASTER_ZF.backbone, frozen_stride=16),
        input=InputConfig(688, 2000),
    ),
    head=replace(_FAST_ZF.head, scoring="svm", regression="pooled"),
)

RCNN_ALEXNET = RCNNConfig(
    **on_trunk_of(FASTER_ALEXNET, backbone=replace(FASTER_ALEXNET.backbone, frozen_stride=0)),
    head=replace(
        FASTER_ALEXNET.head, sampler=SamplerConfig(16, 0.25), scoring="svm", regression="pooled"
    ),
)

ONE_STAGE_ZF = OneStageConfig(
    **on_trunk_of(_FAST_ZF), windows=_RPN.anchors, pooler=_FAST_ZF.pooler, head=_FAST_ZF.head
)

BOX_PAPER_PRESETS: dict[str, ModelConfig] = {
    "rcnn-alexnet": RCNN_ALEXNET,
    "sppnet-zf": SPPNET_ZF,
    "fast-rcnn-alexnet": _fast(FASTER_ALEXNET),
    "fast-rcnn-vgg16": _fast(FASTER_VGG16),
    "faster-rcnn-zf": FASTER_ZF,
    "faster-rcnn-alexnet": FASTER_ALEXNET,
    "faster-rcnn-vgg16": FASTER_VGG16,
    "faster-rcnn-resnet50": FASTER_RESNET50,
    "faster-rcnn-resnet101": FASTER_RESNET101,
    "faster-rcnn-fpn": FASTER_FPN,
    "rfcn-resnet101": RFCN_RESNET101,
    "one-stage-zf": ONE_STAGE_ZF,
}
