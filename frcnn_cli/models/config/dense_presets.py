"""The dense detectors' designs: our compact ones, the papers', and torchvision's."""

from msgspec.structs import replace

from frcnn_cli.models.config import (
    AnchorConfig,
    BackboneConfig,
    BoxCoderConfig,
    DefaultBoxConfig,
    FpnConfig,
    InputConfig,
    ModelConfig,
    MultiboxConfig,
    OutputConfig,
    RetinaNetConfig,
    SsdConfig,
    SubnetConfig,
    YoloLayersConfig,
    YoloV1Config,
    YoloV2Config,
    YoloV3Config,
)
from frcnn_cli.models.config.darknet import DARKNET, Convolutional, DarknetLayer, MaxPool, Output
from frcnn_cli.models.config.presets import COMPACT, FPN, TORCHVISION_RESNET, on_trunk_of
from frcnn_cli.models.config.trunk import SSD_REDUCED_MOBILENET, SSD_VGG

_OCTAVES = (32, 64, 128, 256, 512)
_OUTPUT = OutputConfig(nms_iou=0.45)
_TWO_MAPS = replace(COMPACT.backbone, strides=(16, 32))

COMPACT_RETINANET = RetinaNetConfig(
    **on_trunk_of(COMPACT),
    subnets=SubnetConfig(1, separable=True, p6_source="pyramid"),
    pyramid_anchors=AnchorConfig(tuple((size * 0.75, size * 1.0625) for size in _OCTAVES)),
    box_coder=BoxCoderConfig(2.0, 1.0),
    candidates=300,
)

COMPACT_SSD = SsdConfig(
    **on_trunk_of(COMPACT, backbone=_TWO_MAPS, neck=None, output=_OUTPUT),
    multibox=MultiboxConfig((384, 256), separable=True),
    default_boxes=DefaultBoxConfig((0.1, 0.3, 0.6, 0.9, 1.1), ((2,), (2, 3), (2, 3), (2,))),
    candidates=200,
)

COMPACT_YOLOV1 = YoloV1Config(
    **on_trunk_of(COMPACT_SSD, backbone=replace(COMPACT.backbone, strides=(32,))),
    hidden=YoloLayersConfig(256, 2, separable=True),
    grid=None,
)

COMPACT_YOLOV2 = YoloV2Config(
    **on_trunk_of(COMPACT_SSD),
    hidden=YoloLayersConfig(256, 1, separable=True),
    shapes=(((42, 55), (102, 128), (162, 259), (303, 155), (360, 320)),),
)

COMPACT_YOLOV3 = YoloV3Config(
    **on_trunk_of(COMPACT_SSD, backbone=COMPACT.backbone),
    hidden=YoloLayersConfig(384, 1, separable=True),
    shapes=(
        ((10, 13), (16, 30), (33, 23)),
        ((30, 61), (62, 45), (59, 119)),
        ((116, 90), (156, 198), (373, 326)),
    ),
    candidates=500,
)

RETINANET_RESNET50 = RetinaNetConfig(
    backbone=replace(FPN.backbone, strides=(8, 16, 32)),
    pyramid_anchors=AnchorConfig(
        tuple(tuple(size * 2 ** (third / 3) for third in range(3)) for size in _OCTAVES)
    ),
)

SSD_VGG16 = SsdConfig(
    backbone=BackboneConfig(SSD_VGG, (8, 16), frozen_stride=0),
    input=InputConfig(pad_to_multiple=1).stretched(300, 300),
    output=replace(_OUTPUT, max_detections=200),
    multibox=MultiboxConfig((512, 256, 256, 256), unpadded=2, normalised=True),
    default_boxes=DefaultBoxConfig(
        (0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05),
        ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,)),
        (8, 16, 32, 64, 100, 300),
    ),
    candidates=400,
)

YOLOV1_VGG16 = YoloV1Config(
    backbone=BackboneConfig("vgg16.tv_in1k", (32,), frozen_stride=0),
    input=InputConfig().stretched(448, 448),
    candidates=300,
)


def _darknet19() -> tuple[DarknetLayer, ...]:
    """Table 6 of Redmon and Farhadi, 2017, without its classifier."""
    layers: list[DarknetLayer] = []
    for stage, count in enumerate((1, 1, 3, 3, 5, 5)):
        wide, narrow = Convolutional(32 << stage, 3), Convolutional(16 << stage, 1)
        layers += [MaxPool()] if stage else []
        layers += [narrow if number % 2 else wide for number in range(count)]
        layers += [Output(stage - 4)] if stage >= 4 else []
    return tuple(layers)


YOLOV2_DARKNET19 = YoloV2Config(
    backbone=BackboneConfig(
        DARKNET, (16, 32), frozen_stride=0, frozen_norms=False, darknet_layers=_darknet19()
    ),
    input=InputConfig().stretched(416, 416),
    output=_OUTPUT,
    shapes=COMPACT_YOLOV2.shapes,
)

YOLOV3_DARKNET53 = YoloV3Config(
    backbone=BackboneConfig("darknet53.c2ns_in1k", (8, 16, 32), frozen_stride=0),
    input=YOLOV2_DARKNET19.input,
    output=_OUTPUT,
    shapes=COMPACT_YOLOV3.shapes,
)

TORCHVISION_RETINANET = RetinaNetConfig(
    backbone=BackboneConfig(
        "resnet50", (8, 16, 32), torchvision_layers=("layer2", "layer3", "layer4")
    ),
    input=TORCHVISION_RESNET.input,
    neck=FpnConfig(),
    output=OutputConfig(0.05, min_side=0, max_detections=300),
    subnets=SubnetConfig(p6_source="pyramid"),
    pyramid_anchors=replace(
        TORCHVISION_RESNET.anchors,
        sizes=tuple(tuple(map(int, level)) for level in RETINANET_RESNET50.anchors.sizes),
    ),
    smooth_l1_beta=0.0,
)

TORCHVISION_RETINANET_V2 = replace(
    TORCHVISION_RETINANET,
    subnets=SubnetConfig(class_norm_groups=32, box_norm_groups=32),
    box_loss="giou",
)

TORCHVISION_SSD300 = replace(
    SSD_VGG16,
    backbone=replace(SSD_VGG16.backbone, frozen_stride=1),
    input=replace(
        SSD_VGG16.input, antialias=False, mean=(0.48235, 0.45882, 0.40784), std=(1 / 255,) * 3
    ),
    output=replace(SSD_VGG16.output, min_side=0),
    default_boxes=replace(
        SSD_VGG16.default_boxes, scales=(0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)
    ),
)

TORCHVISION_SSDLITE = SsdConfig(
    backbone=BackboneConfig(SSD_REDUCED_MOBILENET, (16, 32)),
    input=InputConfig(
        antialias=False, mean=(0.5,) * 3, std=(0.5,) * 3, pad_to_multiple=1
    ).stretched(320, 320),
    output=OutputConfig(0.001, nms_iou=0.55, min_side=0, max_detections=300),
    multibox=MultiboxConfig((512, 256, 256, 128), separable=True),
    default_boxes=DefaultBoxConfig((0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0), ((2, 3),) * 6),
    candidates=300,
)

DENSE_PRESETS: dict[str, ModelConfig] = {
    "compact-retinanet": COMPACT_RETINANET,
    "compact-ssd": COMPACT_SSD,
    "compact-yolov1": COMPACT_YOLOV1,
    "compact-yolov2": COMPACT_YOLOV2,
    "compact-yolov3": COMPACT_YOLOV3,
}
DENSE_PAPER_PRESETS: dict[str, ModelConfig] = {
    "retinanet-resnet50": RETINANET_RESNET50,
    "ssd-vgg16": SSD_VGG16,
    "yolov1-vgg16": YOLOV1_VGG16,
    "yolov2-darknet19": YOLOV2_DARKNET19,
    "yolov3-darknet53": YOLOV3_DARKNET53,
}
