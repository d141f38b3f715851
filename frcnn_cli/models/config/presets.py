"""Our own designs, and torchvision's."""

from dataclasses import replace

from frcnn_cli.models.config import (
    BackboneConfig,
    HeadConfig,
    InputConfig,
    ModelConfig,
    OutputConfig,
    PoolingConfig,
    ProposalConfig,
    PyramidConfig,
    RpnConfig,
    SamplingConfig,
)

_LIGHT_PYRAMID = PyramidConfig(
    96, separable=True, batch_norm=True, context=True, subsampled_level=False
)

COMPACT = ModelConfig(
    backbone=BackboneConfig("mobilenetv3_large_100.ra_in1k", (8, 16, 32), frozen_stride=8),
    input=InputConfig(384, 576),
    pyramid=_LIGHT_PYRAMID,
    rpn=RpnConfig(
        sizes=((24, 44), (80, 128), (200, 320)),
        width=96,
        separable=True,
        train_top_per_level=300,
        train_proposals=300,
        top_per_level=300,
        proposals=150,
    ),
    pooling=PoolingConfig(samples=1, finest_size=40),
    head=HeadConfig(
        widths=(512, 512),
        layer_norm=True,
        class_specific_boxes=False,
        sampling=SamplingConfig(96, 1 / 3, 0.5, 0.5),
    ),
)

EFFICIENT = replace(
    COMPACT,
    backbone=replace(
        COMPACT.backbone,
        name="tf_efficientnet_b0.ns_jft_in1k",
        even_padding=True,
        final_convolution=True,
    ),
    input=InputConfig(384, 512),
    head=replace(COMPACT.head, shortcut_width=128),
)

DISTILLED = replace(
    EFFICIENT,
    backbone=replace(EFFICIENT.backbone, hard_swish=True),
    input=InputConfig(352, 480),
    rpn=replace(EFFICIENT.rpn, proposals=120),
    output=OutputConfig(voting_iou=0.7, soft_sigma=0.5, objectness_power=0.25),
)

# The family on one small backbone, each method with one map as in its paper.
COMPACT_FASTER = replace(
    COMPACT,
    backbone=replace(COMPACT.backbone, strides=(16, 32)),
    pyramid=replace(_LIGHT_PYRAMID, finest_only=True),
    rpn=replace(
        COMPACT.rpn,
        sizes=((64, 128, 256),),
        train_top_per_level=1500,
        top_per_level=1500,
        proposals=300,
    ),
    head=EFFICIENT.head,
)

COMPACT_RFCN = replace(
    COMPACT_FASTER,
    arch="rfcn",
    head=HeadConfig(
        widths=(256,),
        class_specific_boxes=False,
        sampling=SamplingConfig(128, 1, 0.5, 0.5, hardest=True),
    ),
)

COMPACT_FAST = replace(
    COMPACT_FASTER,
    arch="fast-rcnn",
    proposals=ProposalConfig(count=1000),
    pooling=PoolingConfig("max"),
    output=OutputConfig(nms_iou=0.3),
)

COMPACT_ONE_STAGE = replace(COMPACT_FAST, arch="one-stage", proposals=None)

COMPACT_SPPNET = replace(
    COMPACT_FAST,
    arch="sppnet",
    backbone=replace(COMPACT_FAST.backbone, frozen_stride=32),
    pyramid=None,
    pooling=PoolingConfig("max", grids=(1, 2, 3, 6)),
    head=replace(
        COMPACT_FAST.head,
        scoring="svm",
        regression="pooled",
        class_specific_boxes=True,
    ),
)

COMPACT_RCNN = replace(
    COMPACT_SPPNET,
    arch="rcnn",
    backbone=replace(COMPACT.backbone, strides=(32,)),
    proposals=ProposalConfig(count=500),
    pooling=PoolingConfig(size=3, crop_side=96),
    head=replace(
        COMPACT_SPPNET.head, shortcut_width=0, sampling=SamplingConfig(32, 0.25, 0.5, 0.5)
    ),
)

FPN = ModelConfig(backbone=BackboneConfig("resnet50.a1_in1k"))

SINGLE_MAP = ModelConfig(
    backbone=BackboneConfig("mobilenetv3_large_100.ra_in1k", (16,)),
    input=InputConfig(600, 1000),
    pyramid=None,
    rpn=RpnConfig(
        sizes=((128, 256, 512),),
        width=512,
        train_top_per_level=12000,
        top_per_level=6000,
        proposals=300,
    ),
    head=HeadConfig(sampling=SamplingConfig(128, 0.25, 0.5, 0.5)),
)

VGG16 = replace(
    SINGLE_MAP,
    backbone=BackboneConfig("vgg16.tv_in1k", (16,), frozen_stride=2),
    pooling=PoolingConfig("max"),
    head=replace(SINGLE_MAP.head, kind="vgg-fc", widths=(), smooth_l1_beta=1.0),
    output=replace(SINGLE_MAP.output, nms_iou=0.3),
)

RESNET_C4 = replace(
    SINGLE_MAP,
    backbone=BackboneConfig("resnet50.a1_in1k", (16,)),
    pooling=PoolingConfig(size=14, samples=1),
    head=replace(SINGLE_MAP.head, kind="resnet-c5", widths=()),
)

TORCHVISION_RESNET = ModelConfig(
    backbone=BackboneConfig(
        "resnet50", torchvision_layers=("layer1", "layer2", "layer3", "layer4")
    ),
    input=InputConfig(antialias=False, scale_first=True),
    rpn=RpnConfig(anchor_offset=0.0, rounded_anchors=True, inferred_strides=True),
    pooling=PoolingConfig(aligned=False),
    output=OutputConfig(score_floor=0.05),
)

TORCHVISION_RESNET_V2 = replace(
    TORCHVISION_RESNET,
    pyramid=PyramidConfig(batch_norm=True),
    rpn=replace(TORCHVISION_RESNET.rpn, convolutions=2),
    head=HeadConfig(convolutions=4, widths=(1024,)),
)

TORCHVISION_MOBILENET = replace(
    TORCHVISION_RESNET,
    backbone=BackboneConfig(
        "mobilenet_v3_large", (32, 32), frozen_stride=8, torchvision_layers=("13", "16")
    ),
    rpn=replace(TORCHVISION_RESNET.rpn, sizes=((32, 64, 128, 256, 512),) * 3, min_objectness=0.05),
    pooling=replace(TORCHVISION_RESNET.pooling, levels=1),
)

TORCHVISION_MOBILENET_320 = replace(
    TORCHVISION_MOBILENET,
    input=replace(TORCHVISION_MOBILENET.input, short_side=320, long_side=640),
    rpn=replace(TORCHVISION_MOBILENET.rpn, top_per_level=150, proposals=150),
)

PRESETS = {
    "compact": COMPACT,
    "efficient": EFFICIENT,
    "distilled": DISTILLED,
    "fpn": FPN,
    "single-map": SINGLE_MAP,
    "vgg16": VGG16,
    "resnet-c4": RESNET_C4,
    "compact-rcnn": COMPACT_RCNN,
    "compact-sppnet": COMPACT_SPPNET,
    "compact-fast-rcnn": COMPACT_FAST,
    "compact-faster-rcnn": COMPACT_FASTER,
    "compact-rfcn": COMPACT_RFCN,
    "compact-one-stage": COMPACT_ONE_STAGE,
}
