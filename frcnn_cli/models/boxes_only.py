"""Taking the mask head off a model."""

from dataclasses import replace

from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.transfer import reconfigure


def without_masks(model: DetectionModel, info: ModelInfo) -> tuple[DetectionModel, ModelInfo]:
    """The model that gives the same boxes, in evaluation mode."""
    if not info.config.masks:
        return model, info
    info = replace(info, config=info.config.without_masks())
    return reconfigure(model, info.config, len(info.classes)).eval(), info
