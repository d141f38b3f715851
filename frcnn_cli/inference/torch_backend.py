"""PyTorch, on the CPU or a GPU."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.inference.backend import Backend, Outputs
from frcnn_cli.inference.batching import Batcher
from frcnn_cli.inference.cpu_layers import speed_up
from frcnn_cli.inference.cuda_graphs import GraphedPredict
from frcnn_cli.inference.fusing import fuse_norms, halve
from frcnn_cli.models.box_head import Prediction
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.preprocess import size_rows
from frcnn_cli.ops.nms import Kernel, nms_kernel

CUDA_BATCH = 16
CUDA_MEMORY_PER_IMAGE = 1 << 30


class _Prepared(NamedTuple):
    batch: Tensor
    sizes: Tensor
    given_sizes: Tensor


class TorchBackend(Backend):
    """Runs a fused copy of `model`: in half precision and in batches on a GPU.

    `long_job` spends some start-up time on faster CPU layers. `graphs` replays CUDA graphs.
    `proposals` stops after the first stage.
    """

    def __init__(
        self,
        model: FasterRCNN,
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
        self._predict: Callable[[Tensor, Tensor], Prediction] = (
            self.model.propose if proposals else self.model.predict
        )
        self._nms: Kernel = "torchvision"
        if device.type == "cuda":
            halve(self.model).to(device)
            room = torch.cuda.mem_get_info(device)[0] // CUDA_MEMORY_PER_IMAGE
            batch_size = batch_size or max(1, min(CUDA_BATCH, room))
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
    def run(self, images: NDArray[np.uint8]) -> Outputs:
        cuda = self.device.type == "cuda"
        pixels = torch.empty(images.shape, dtype=torch.uint8, pin_memory=cuda)
        pixels.numpy()[:] = images
        with torch.cuda.device(self.device if cuda else -1):
            pixels = pixels.to(self.device, non_blocking=True)
            batch, sizes = self.model.preprocess(pixels)
            given = size_rows(pixels, images.shape[2], images.shape[1])
            # More padding would change the answers, so only equal shapes share a batch.
            return self._batcher(batch.shape, _Prepared(batch, sizes, given))

    def _serve(self, requests: list[_Prepared]) -> list[Outputs]:
        batch, sizes, given = (
            torch.cat(parts) if len(parts) > 1 else parts[0]
            for parts in zip(*requests, strict=True)
        )
        with nms_kernel(self._nms):
            found = self._predict(batch, sizes).rescaled(sizes, given)
        columns = [np.split(tensor.cpu().numpy(), len(requests)) for tensor in found]
        return list(zip(*columns, strict=True))

    def stages(self) -> list[tuple[object, str, str]]:
        if isinstance(self._predict, GraphedPredict):
            return super().stages()
        model = self.model
        return [
            (self, "run", "resize and transfer"),
            (model.backbone, "forward", "backbone"),
            (model.pyramid, "forward", "pyramid"),
            (model.rpn, "forward", "RPN"),
            (model.rpn, "propose", "proposal selection"),
            (model.head, "pool", "RoI pooling"),
            (model.head, "forward", "box head"),
            (model.head, "predict", "decoding and NMS"),
        ]

    def settle(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
