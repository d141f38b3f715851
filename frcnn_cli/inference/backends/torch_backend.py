"""PyTorch, on the CPU or a GPU."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.errors import UsageError
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backend import Backend, Outputs
from frcnn_cli.inference.batching import Batcher
from frcnn_cli.inference.cpu_layers import speed_up
from frcnn_cli.inference.cuda_graphs import GraphedPredict
from frcnn_cli.inference.fusing import fuse_norms, halve
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.network import Network
from frcnn_cli.models.preprocess import size_rows
from frcnn_cli.models.regions import Prediction, rescale
from frcnn_cli.ops.nms import Kernel, nms_kernel

CUDA_BATCH = 16
CUDA_MEMORY_PER_IMAGE = 1 << 30


class TorchBackend(Backend):
    """Runs a fused copy of `model`: in half precision and in batches on a GPU.

    `long_job` spends some start-up time on faster CPU layers. `graphs` replays CUDA graphs.
    `proposals` stops after the first stage.
    """

    def __init__(
        self,
        model: Network,
        info: ModelInfo,
        device: torch.device,
        long_job: bool = False,
        graphs: bool = False,
        batch_size: int | None = None,
        proposals: bool = False,
    ) -> None:
        self.info, self.device = info, device
        self.model = fuse_norms(copy.deepcopy(model).cpu())
        self.description = f"PyTorch on {device}"
        self._predict: Callable[..., Prediction] = (
            self.model.propose if proposals else self.model.predict
        )
        self._nms: Kernel = "torchvision"
        if device.type == "cuda":
            halve(self.model).to(device)
            room = torch.cuda.mem_get_info(device)[0] // CUDA_MEMORY_PER_IMAGE
            batch_size = batch_size or max(1, min(CUDA_BATCH, room))
            if graphs and info.config.proposals:
                raise UsageError("--engine cuda-graphs is for models that find their own regions.")
            if graphs:
                self._predict = GraphedPredict(self.model)
        else:
            self.model.skips_empty_slots = True
            if long_job:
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
            pixels = pixels.to(self.device, non_blocking=True)
            batch, sizes = self.model.preprocess(pixels)
            full = size_rows(pixels, images.shape[2], images.shape[1])
            request = [full, batch, sizes]
            if proposals is not None:
                request.append(rescale(torch.tensor(proposals, device=self.device), full, sizes))
            # More padding would change the answers, so only equal shapes share a batch.
            return self._batcher(tuple(each.shape for each in request), request)

    def _serve(self, requests: list[list[Tensor]]) -> list[Outputs]:
        full, batch, sizes, *given = (
            torch.cat(parts) if len(parts) > 1 else parts[0]
            for parts in zip(*requests, strict=True)
        )
        with nms_kernel(self._nms):
            found = self._predict(batch, sizes, *given).rescaled(sizes, full)
        columns = [np.split(tensor.cpu().numpy(), len(requests)) for tensor in found]
        return list(zip(*columns, strict=True))

    def stages(self) -> list[tuple[object, str, str]]:
        if isinstance(self._predict, GraphedPredict):
            return super().stages()
        model = self.model
        first_stage: list[tuple[object, str, str]] = []
        if self.info.config.proposals:
            first_stage = [(self, "find_proposals", "selective search")]
        elif isinstance(model, FasterRCNN):
            first_stage = [
                (model.rpn, "forward", "RPN"),
                (model.rpn, "propose", "proposal selection"),
            ]
        return [
            (self, "run", "resize and transfer"),
            (model.backbone, "forward", "backbone"),
            (model.pyramid, "forward", "pyramid"),
            *first_stage,
            (model, "pool", "RoI pooling"),
            (model.head, "forward", "box head"),
            (self, "_predict", "decoding and NMS"),
        ]

    def settle(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
