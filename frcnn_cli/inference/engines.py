"""Choosing the back end that finishes a job soonest."""

from frcnn_cli.errors import FrcnnError
from frcnn_cli.inference.backend import Backend
from frcnn_cli.inference.devices import resolve_device
from frcnn_cli.models.catalog import ModelFiles
from frcnn_cli.models.info import ModelInfo, read_weights_info

FEW_IMAGES = 200
"""A ready graph gets through about this many on the CPU while torch and CUDA would start."""


def read_info(files: ModelFiles) -> ModelInfo:
    return read_weights_info(files.weights) if files.weights else open_backend(files, "cpu", 1).info


def open_backend(files: ModelFiles, device: str, images: int) -> Backend:
    """`images` is how many the job holds."""
    quick = device == "auto" and files.graph and images <= FEW_IMAGES
    chosen = "cpu" if quick else resolve_device(device)
    if files.graph and (chosen == "cpu" or not files.weights):
        from frcnn_cli.inference.onnx_backend import OnnxBackend

        try:
            return OnnxBackend(files.graph, chosen, images)
        except FrcnnError:
            if device != "auto" or chosen == "cpu":
                raise
            return OnnxBackend(files.graph, "cpu", images)

    import torch

    from frcnn_cli.inference.torch_backend import TorchBackend
    from frcnn_cli.models.model_file import load_model

    assert files.weights
    return TorchBackend(*load_model(files.weights), torch.device(chosen))
