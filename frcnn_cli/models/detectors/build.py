"""From a configuration to its method's network."""

from frcnn_cli.models.config import Architecture, ModelConfig
from frcnn_cli.models.fast_rcnn import FastRCNN
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.network import Network
from frcnn_cli.models.one_stage import OneStage
from frcnn_cli.models.rcnn import RCNN
from frcnn_cli.models.rfcn import RFCN
from frcnn_cli.models.sppnet import SPPNet

NETWORKS: dict[Architecture, type[Network]] = {
    "rcnn": RCNN,
    "sppnet": SPPNet,
    "fast-rcnn": FastRCNN,
    "faster-rcnn": FasterRCNN,
    "rfcn": RFCN,
    "one-stage": OneStage,
}


def build(config: ModelConfig, class_count: int, pretrained: bool = False) -> Network:
    return NETWORKS[config.arch](config, class_count, pretrained)
