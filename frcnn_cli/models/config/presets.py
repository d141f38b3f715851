"""Our own designs, and torchvision's."""

from typing import Any

from msgspec.structs import replace

from frcnn_cli.models.config import (
    AnchorConfig,
    BackboneConfig,
    BoxHeadConfig,
    CascadeRCNNConfig,
    ClassifierTailConfig,
    DetectorConfig,
    FasterRCNNConfig,
    FastRCNNConfig,
    FpnConfig,
    InputConfig,
    MlpConfig,
    ModelConfig,
    OneStageConfig,
    OutputConfig,
    ProposalConfig,
    RCNNConfig,
    RFCNConfig,
    RoIAlignConfig,
    RoIPoolConfig,
    RpnConfig,
    SamplerConfig,
    ScoreMapsConfig,
    SPPNetConfig,
    WarpConfig,
)


def on_trunk_of(design: DetectorConfig, **changes: Any) -> dict[str, Any]:
    """The settings that give another method `design`'s input, backbone, neck and output."""
    shared = ("input", "backbone", "neck", "output")
    return {name: getattr(design, name) for name in shared} | changes


_LIGHT_FPN = FpnConfig(96, separable=True, batch_norm=True, context=True)

COMPACT = FasterRCNNConfig(
    backbone=BackboneConfig("mobilenetv3_large_100.ra_in1k", (8, 16, 32), frozen_stride=8),
    input=InputConfig(384, 576),
    neck=_LIGHT_FPN,
    rpn=RpnConfig(
        AnchorConfig(((24, 44), (80, 128), (200, 320))),
        width=96,
        separable=True,
        train_pre_nms_top_n=300,
        train_post_nms_top_n=300,
        pre_nms_top_n=300,
        post_nms_top_n=150,
    ),
    pooler=RoIAlignConfig(samples=1, finest_size=40),
    head=BoxHeadConfig(
        hidden=MlpConfig((512, 512), layer_norm=True),
        class_specific_boxes=False,
        sampler=SamplerConfig(96, 1 / 3),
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
    rpn=replace(EFFICIENT.rpn, post_nms_top_n=120),
    output=OutputConfig(voting_iou=0.7, soft_sigma=0.5, objectness_power=0.25),
)

COMPACT_CASCADE = CascadeRCNNConfig(
    **on_trunk_of(COMPACT), rpn=COMPACT.rpn, pooler=COMPACT.pooler, head=COMPACT.head
)

# The family on one small backbone, each method with one map as in its paper.
COMPACT_FASTER = replace(
    COMPACT,
    backbone=replace(COMPACT.backbone, strides=(16, 32)),
    neck=replace(_LIGHT_FPN, finest_only=True),
    rpn=replace(
        COMPACT.rpn,
        anchors=AnchorConfig(((64, 128, 256),)),
        train_pre_nms_top_n=1500,
        pre_nms_top_n=1500,
        post_nms_top_n=300,
    ),
    head=EFFICIENT.head,
)

COMPACT_RFCN = RFCNConfig(
    **on_trunk_of(COMPACT_FASTER),
    rpn=COMPACT_FASTER.rpn,
    head=ScoreMapsConfig(width=128, shortcut_width=128, sampler=SamplerConfig(128, 1, ohem=True)),
)

COMPACT_FAST = FastRCNNConfig(
    **on_trunk_of(COMPACT_FASTER, output=OutputConfig(nms_iou=0.3)),
    proposals=ProposalConfig(count=1000),
    head=COMPACT_FASTER.head,
)

COMPACT_ONE_STAGE = OneStageConfig(
    **on_trunk_of(COMPACT_FAST), windows=COMPACT_FASTER.anchors, head=COMPACT_FAST.head
)

COMPACT_SPPNET = SPPNetConfig(
    backbone=replace(COMPACT_FAST.backbone, frozen_stride=32),
    neck=None,
    input=COMPACT.input,
    output=COMPACT_FAST.output,
    proposals=COMPACT_FAST.proposals,
    head=replace(COMPACT_FAST.head, scoring="svm", regression="pooled", class_specific_boxes=True),
)

COMPACT_RCNN = RCNNConfig(
    **on_trunk_of(COMPACT_SPPNET, backbone=replace(COMPACT.backbone, strides=(32,))),
    proposals=ProposalConfig(count=500),
    pooler=WarpConfig(crop_side=96, size=3),
    head=replace(COMPACT_SPPNET.head, shortcut_width=0, sampler=SamplerConfig(32, 0.25)),
)

FPN = FasterRCNNConfig(backbone=BackboneConfig("resnet50.a1_in1k"))

SINGLE_MAP = FasterRCNNConfig(
    backbone=BackboneConfig("mobilenetv3_large_100.ra_in1k", (16,)),
    input=InputConfig(600, 1000),
    neck=None,
    rpn=RpnConfig(
        AnchorConfig(((128, 256, 512),)),
        width=512,
        train_pre_nms_top_n=12000,
        pre_nms_top_n=6000,
        post_nms_top_n=300,
    ),
    head=BoxHeadConfig(sampler=SamplerConfig(128, 0.25)),
)

VGG16 = replace(
    SINGLE_MAP,
    backbone=BackboneConfig("vgg16.tv_in1k", (16,), frozen_stride=2),
    pooler=RoIPoolConfig(),
    head=replace(SINGLE_MAP.head, hidden=ClassifierTailConfig("vgg-fc"), smooth_l1_beta=1.0),
    output=OutputConfig(nms_iou=0.3),
)

RESNET_C4 = replace(
    SINGLE_MAP,
    backbone=BackboneConfig("resnet50.a1_in1k", (16,)),
    pooler=RoIAlignConfig(size=14, samples=1),
    head=replace(SINGLE_MAP.head, hidden=ClassifierTailConfig("resnet-c5")),
)

TORCHVISION_RESNET = FasterRCNNConfig(
    backbone=BackboneConfig(
        "resnet50", torchvision_layers=("layer1", "layer2", "layer3", "layer4")
    ),
    input=InputConfig(antialias=False, scale_first=True),
    rpn=RpnConfig(AnchorConfig(offset=0.0, rounded=True, inferred_strides=True)),
    pooler=RoIAlignConfig(aligned=False),
    output=OutputConfig(score_threshold=0.05),
)

TORCHVISION_RESNET_V2 = replace(
    TORCHVISION_RESNET.with_rpn(convolutions=2),
    neck=FpnConfig(batch_norm=True),
    head=BoxHeadConfig(hidden=MlpConfig((1024,), convolutions=4)),
)

TORCHVISION_MOBILENET = replace(
    TORCHVISION_RESNET.with_rpn(
        anchors=replace(TORCHVISION_RESNET.anchors, sizes=((32, 64, 128, 256, 512),) * 3),
        min_objectness=0.05,
    ),
    backbone=BackboneConfig(
        "mobilenet_v3_large", (32, 32), frozen_stride=8, torchvision_layers=("13", "16")
    ),
    pooler=replace(TORCHVISION_RESNET.pooler, levels=1),
)

TORCHVISION_MOBILENET_320 = replace(
    TORCHVISION_MOBILENET.with_rpn(pre_nms_top_n=150, post_nms_top_n=150),
    input=TORCHVISION_MOBILENET.input.with_sides(320, 640),
)

BOX_PRESETS: dict[str, ModelConfig] = {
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
    "compact-cascade-rcnn": COMPACT_CASCADE,
}
