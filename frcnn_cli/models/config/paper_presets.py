"""Each paper's own design. `training/recipe.py` has their schedules."""

from dataclasses import replace

from frcnn_cli.models.config import (
    BackboneConfig,
    HeadConfig,
    InputConfig,
    ModelConfig,
    OutputConfig,
    PoolingConfig,
    ProposalConfig,
    SamplingConfig,
)
from frcnn_cli.models.presets import FPN, RESNET_C4, VGG16

_RPN = replace(VGG16.rpn, min_side=16, ignores_outside=True)
_NEAR_OBJECTS = SamplingConfig(64, 0.25, 0.5, 0.5, least_background_iou=0.1)

FASTER_VGG16 = replace(VGG16, rpn=_RPN, head=replace(VGG16.head, dropout=0.5))
FASTER_ZF = replace(
    FASTER_VGG16,
    backbone=BackboneConfig("zf", (16,), frozen_stride=0),
    rpn=replace(_RPN, width=256),
    pooling=PoolingConfig("max", 6),
    head=replace(FASTER_VGG16.head, kind="mlp", widths=(4096, 4096)),
)
FASTER_ALEXNET = replace(
    FASTER_ZF,
    backbone=BackboneConfig("alexnet", (16,), frozen_stride=4),
    head=replace(FASTER_VGG16.head, kind="alexnet-fc"),
)
FASTER_RESNET50 = replace(
    RESNET_C4,
    rpn=_RPN,
    pooling=PoolingConfig("max", 14),
    head=replace(RESNET_C4.head, smooth_l1_beta=1.0),
    output=VGG16.output,
)
FASTER_RESNET101 = replace(FASTER_RESNET50, backbone=BackboneConfig("resnet101.a1_in1k", (16,)))
FASTER_FPN = replace(FPN, pooling=PoolingConfig("max"))

RFCN_RESNET101 = replace(
    FASTER_RESNET101,
    arch="rfcn",
    backbone=replace(FASTER_RESNET101.backbone, strides=(16, 16), dilated=True),
    rpn=replace(_RPN, train_top_per_level=6000, train_proposals=300),
    pooling=PoolingConfig(size=7),
    head=HeadConfig(
        widths=(1024,),
        class_specific_boxes=False,
        sampling=SamplingConfig(128, 1, 0.5, 0.5, hardest=True),
        smooth_l1_beta=1.0,
    ),
)


def _fast(faster: ModelConfig) -> ModelConfig:
    head = replace(faster.head, sampling=_NEAR_OBJECTS)
    return replace(faster, arch="fast-rcnn", proposals=ProposalConfig(), head=head)


SPPNET_ZF = replace(
    _fast(FASTER_ZF),
    arch="sppnet",
    backbone=replace(FASTER_ZF.backbone, frozen_stride=16),
    input=InputConfig(688, 2000),
    pooling=PoolingConfig("max", grids=(1, 2, 3, 6)),
    head=replace(FASTER_ZF.head, sampling=_NEAR_OBJECTS, scoring="svm", regression="pooled"),
)

RCNN_ALEXNET = replace(
    _fast(FASTER_ALEXNET),
    arch="rcnn",
    backbone=replace(FASTER_ALEXNET.backbone, frozen_stride=0),
    head=replace(
        FASTER_ALEXNET.head,
        sampling=SamplingConfig(16, 0.25, 0.5, 0.5),
        scoring="svm",
        regression="pooled",
    ),
    output=OutputConfig(nms_iou=0.3),
)

PAPER_PRESETS = {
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
    "one-stage-zf": replace(_fast(FASTER_ZF), arch="one-stage", proposals=None),
}
