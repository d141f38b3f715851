"""Named model configurations."""

from dataclasses import replace

from frcnn_cli.models.config import (
    BackboneConfig,
    HeadConfig,
    InputConfig,
    ModelConfig,
    PoolingConfig,
    PyramidConfig,
    RpnConfig,
    SamplingConfig,
)

COMPACT = ModelConfig(
    backbone=BackboneConfig("mobilenetv3_large_100.ra_in1k", (8, 16, 32), frozen_stride=8),
    input=InputConfig(384, 576),
    pyramid=PyramidConfig(
        96, separable=True, batch_norm=True, context=True, subsampled_level=False
    ),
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

PRESETS = {
    "compact": COMPACT,
    "fpn": FPN,
    "single-map": SINGLE_MAP,
    "vgg16": VGG16,
    "resnet-c4": RESNET_C4,
}
