"""A model as one `.safetensors` file."""

from dataclasses import replace
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import write_file
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.io.darknet_import import load_darknet
from frcnn_cli.models.io.info import METADATA_KEY, ModelInfo, read_weights_info, stored_version
from frcnn_cli.models.io.migrations import migrate_weights
from frcnn_cli.models.io.torchvision_import import load_checkpoint
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.models.svd import truncate
from frcnn_cli.models.transfer import reconfigure


def save_model(model: DetectionModel, info: ModelInfo, path: Path, half: bool = False) -> None:
    """With `half`, weight matrices take 16 bits; biases and norms are small and stay exact."""
    matrices = {name for name, weight in model.named_parameters() if weight.dim() > 1}
    tensors = {
        name: tensor.to("cpu", torch.half if half and name in matrices else None).contiguous()
        for name, tensor in model.state_dict().items()
    }
    write_file(path, safetensors.torch.save(tensors, info.to_metadata()))


def load_any(files: ModelFiles) -> tuple[DetectionModel, ModelInfo]:
    """Our weights, torchvision's or Darknet's, with the overrides applied, in evaluation mode."""
    model: DetectionModel
    if files.with_weights().is_darknet:
        model, info = load_darknet(files.file, files.hints)
    elif files.is_checkpoint:
        model, info = load_checkpoint(files.file, files.hints)
    else:
        model, info = load_model(files.file)
    if (config := files.overrides.apply(info.config)) != info.config:
        model, info = reconfigure(model, config, len(info.classes)), replace(info, config=config)
    if files.overrides.svd is not None:
        truncate(model, files.overrides.svd)
    return model.eval(), info


def load_model(path: Path) -> tuple[DetectionModel, ModelInfo]:
    """A `.safetensors` file of any released format."""
    info = read_weights_info(path)
    try:
        model = build(info.config, len(info.classes))
        with safetensors.safe_open(path, "pt") as file:
            version = stored_version(file.metadata()[METADATA_KEY])
        state = safetensors.torch.load_file(path)
        model.load_state_dict(migrate_weights(state, version, info.config.arch))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise FrcnnError(f"{path} is damaged: {error}") from None
    return model.eval(), info
