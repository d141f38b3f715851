"""PyTorch, on the CPU or a GPU."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.errors import UsageError
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend, Outputs
from frcnn_cli.inference.backends.batching import Batcher
from frcnn_cli.inference.backends.cpu_layers import speed_up
from frcnn_cli.inference.backends.cuda_graphs import GraphedPredict
from frcnn_cli.inference.fusing import fuse_norms, halve
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.preprocess import Inputs
from frcnn_cli.models.structures import Prediction, Stages
from frcnn_cli.ops.nms import Kernel, nms_kernel

CUDA_BATCH = 16
CUDA_MEMORY_PER_IMAGE = 1 << 30


class TorchBackend(Backend):
    """Runs a fused copy of `model`: in half precision and in batches on a GPU.

    `long_job` spends some start-up time on faster CPU layers. `graphs` replays CUDA graphs.
    """

    def __init__(
        self,
        model: DetectionModel,
        info: ModelInfo,
        device: torch.device,
        long_job: bool = False,
        graphs: bool = False,
        batch_size: int | None = None,
    ) -> None:
        self.info, self.device = info, device
        self.model = fuse_norms(copy.deepcopy(model).cpu())
        self.description = f"PyTorch on {device}"
        cuda = device.type == "cuda"
        self._predict: Callable[..., Prediction] = partial(self.model.predict, fixed_shapes=cuda)
        self._nms: Kernel = "torchvision"
        if cuda:
            halve(self.model).to(device)
            room = torch.cuda.mem_get_info(device)[0] // CUDA_MEMORY_PER_IMAGE
            batch_size = batch_size or max(1, min(CUDA_BATCH, room))
            if graphs and info.config.proposals:
                raise UsageError("--engine cuda-graphs is for models that find their own regions.")
            if graphs:
                self._predict = GraphedPredict(self.model)
        elif long_job:
            speed_up(self.model)
            self._nms = "numba"
        # While one batch computes, the threads of the next ones decode, upload and draw.
        self.workers = 3 * batch_size if batch_size else 1
        self._batcher = Batcher(self._serve, batch_size or 1)

    @torch.inference_mode()
    def run(self, images: NDArray[np.uint8], proposals: Array | None = None) -> Outputs:
        cuda = self.device.type == "cuda"
        pixels = torch.empty(images.shape, dtype=torch.uint8, pin_memory=cuda)
        pixels.numpy()[:] = images
        with torch.cuda.device(self.device if cuda else -1):
            boxes = None if proposals is None else torch.tensor(proposals, device=self.device)
            inputs = self.model.preprocess(pixels.to(self.device, non_blocking=True), None, boxes)
            # More padding would change the answers, so only equal shapes share a batch.
            return self._batcher(tuple(each.shape for each in inputs if each is not None), inputs)

    def predict(self, inputs: Inputs) -> Prediction:
        return self._predict(inputs.batch, inputs.sizes, inputs.proposals)

    def _serve(self, requests: list[Inputs]) -> list[Outputs]:
        inputs = Inputs._make(map(_joined, zip(*requests, strict=True)))
        with nms_kernel(self._nms):
            found = inputs.restore(self.predict(inputs))
        split = {name: np.split(each.cpu().numpy(), len(requests)) for name, each in found.items()}
        return [{name: split[name][number] for name in split} for number in range(len(requests))]

    def stages(self) -> Stages:
        if isinstance(self._predict, GraphedPredict):
            return super().stages()
        searches = self.info.config.proposals
        search: Stages = [("selective search", self.find_proposals)] if searches else []
        return [
            *search,
            ("resize and transfer", self.run),
            *self.model.stages(),
            ("decoding and NMS", self.predict),
        ]

    def settle(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


class ProposalBackend(TorchBackend):
    """Stops after the first stage: its detections are of class 0, and scored by their rank."""

    def predict(self, inputs: Inputs) -> Prediction:
        assert isinstance(self.model, TwoStageDetector)
        boxes, valid, _ = self.model.propose(inputs.batch, inputs.sizes)
        return {
            "boxes": boxes,
            "scores": valid / valid.cumsum(dim=1).clamp(min=1),
            "labels": torch.zeros_like(valid, dtype=torch.long),
            "counts": valid.sum(dim=1),
        }


def _joined(parts: tuple[Tensor, ...]) -> Tensor | None:
    return parts[0] if len(parts) == 1 or parts[0] is None else torch.cat(parts)
