"""A model as one `.safetensors` file."""

from pathlib import Path

import safetensors
import safetensors.torch
import torch

from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import write_file
from frcnn_cli.models.catalog import ModelFiles
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo, read_weights_info
from frcnn_cli.models.torchvision_import import load_checkpoint


def save_model(model: FasterRCNN, info: ModelInfo, path: Path, half: bool = False) -> None:
    """With `half`, weight matrices take 16 bits; biases and norms are small and stay exact."""
    matrices = {name for name, weight in model.named_parameters() if weight.dim() > 1}
    tensors = {
        name: tensor.to("cpu", torch.half if half and name in matrices else None).contiguous()
        for name, tensor in model.state_dict().items()
    }
    write_file(path, safetensors.torch.save(tensors, info.to_metadata()))


def load_any(files: ModelFiles) -> tuple[FasterRCNN, ModelInfo]:
    if not files.weights:
        raise UsageError(
            f"{files.name} is an ONNX graph; this needs the weights that it came from."
        )
    if files.is_checkpoint:
        return load_checkpoint(files.weights, files.hints)
    return load_model(files.weights)


def load_model(path: Path) -> tuple[FasterRCNN, ModelInfo]:
    info = read_weights_info(path)
    try:
        model = FasterRCNN(info.config, len(info.classes))
        model.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise FrcnnError(f"{path} is damaged: {error}") from None
    return model.eval(), info
