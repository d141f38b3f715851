"""Eager PyTorch, on the CPU or a GPU."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray

from frcnn_cli.inference.backend import Backend, Outputs
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo


class TorchBackend(Backend):
    def __init__(self, model: FasterRCNN, info: ModelInfo, device: torch.device) -> None:
        self.model, self.info, self.device = model.to(device).eval(), info, device
        self.description = f"PyTorch on {device}"
        # On the CPU the model takes every core; beside a GPU they are free to decode and draw.
        self.workers = min(8, usable_cores()) if device.type == "cuda" else 1
        self._turn = threading.Lock()

    @torch.inference_mode()
    def run(self, images: NDArray[np.uint8]) -> Outputs:
        cuda = self.device.type == "cuda"
        with self._turn, torch.autocast(self.device.type, torch.half, enabled=cuda):
            found = self.model(torch.tensor(images, device=self.device))
        return [tensor.cpu().numpy() for tensor in found]
