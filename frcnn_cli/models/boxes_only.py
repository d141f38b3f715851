"""Taking the mask head off a model."""

from dataclasses import replace

from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.mask_rcnn import MaskRCNN
from frcnn_cli.models.io.info import ModelInfo


def without_masks(model: DetectionModel, info: ModelInfo) -> tuple[DetectionModel, ModelInfo]:
    """`model`, changed in place so that it gives only its boxes."""
    if isinstance(model, MaskRCNN):
        model.drop_mask_head()
    return model, replace(info, config=model.config)
