"""From a method's record to its detector."""

from collections.abc import Callable
from typing import Any

from frcnn_cli.models import config as records
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.cascade_rcnn import CascadeRCNN
from frcnn_cli.models.detectors.fast_rcnn import FastRCNN
from frcnn_cli.models.detectors.faster_rcnn import FasterRCNN
from frcnn_cli.models.detectors.mask_rcnn import MaskRCNN
from frcnn_cli.models.detectors.one_stage import OneStage
from frcnn_cli.models.detectors.rcnn import RCNN
from frcnn_cli.models.detectors.retinanet import RetinaNet
from frcnn_cli.models.detectors.rfcn import RFCN
from frcnn_cli.models.detectors.sppnet import SPPNet
from frcnn_cli.models.detectors.ssd import SSD
from frcnn_cli.models.detectors.yolov1 import YoloV1
from frcnn_cli.models.detectors.yolov2 import YoloV2
from frcnn_cli.models.detectors.yolov3 import YoloV3

DETECTORS: dict[type, Callable[[Any, int, bool], DetectionModel]] = {
    records.RCNNConfig: RCNN,
    records.SPPNetConfig: SPPNet,
    records.FastRCNNConfig: FastRCNN,
    records.FasterRCNNConfig: FasterRCNN,
    records.RFCNConfig: RFCN,
    records.OneStageConfig: OneStage,
    records.CascadeRCNNConfig: CascadeRCNN,
    records.MaskRCNNConfig: MaskRCNN,
    records.RetinaNetConfig: RetinaNet,
    records.SsdConfig: SSD,
    records.YoloV1Config: YoloV1,
    records.YoloV2Config: YoloV2,
    records.YoloV3Config: YoloV3,
}


def build(
    config: records.ModelConfig, class_count: int, pretrained: bool = False
) -> DetectionModel:
    """A new detector. With `pretrained`, its classifier's layers have their published weights."""
    return DETECTORS[type(config)](config, class_count, pretrained)
