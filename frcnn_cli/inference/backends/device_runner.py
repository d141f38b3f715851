"""Running a model on a GPU: one thread queues the device's work, in batches, and never idles it."""

import copy
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Outputs
from frcnn_cli.inference.backends.batching import Batcher
from frcnn_cli.inference.backends.cuda_graphs import GraphedPredict
from frcnn_cli.inference.backends.overflow import OverflowWatch
from frcnn_cli.inference.backends.transfers import CudaTransfers, Download, Transfers
from frcnn_cli.inference.fusing import halve
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.preprocess import Inputs
from frcnn_cli.models.structures import Prediction

CUDA_BATCH, MPS_BATCH = 16, 4
CUDA_MEMORY_PER_IMAGE = 1 << 30
_FINITE = "_finite"


@cache
def device_thread(device: torch.device) -> Executor:
    """One for the life of the process, since torch keeps cuDNN's plans for each thread apart.

    Metal, besides, cannot take work from two threads at once.
    """
    return ThreadPoolExecutor(1, f"frcnn-{device}")


def usual_batch_size(device: torch.device) -> int:
    if device.type != "cuda":
        return MPS_BATCH
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    room = (torch.cuda.mem_get_info(device)[0] + cached) // CUDA_MEMORY_PER_IMAGE
    return max(1, min(CUDA_BATCH, room))


class _Request(NamedTuple):
    pixels: Tensor
    proposals: Tensor | None


class DeviceRunner:
    """Runs a copy of a fused `model`. Raises `OverflowError` where `float16` was not enough.

    Callers stage their own images and wait for their own results. The device's thread only
    queues work, and is one batch ahead of the device.
    """

    def __init__(
        self,
        model: DetectionModel,
        predict: Callable[[DetectionModel, Inputs], Prediction],
        device: torch.device,
        float16: bool,
        batch_size: int,
        graphs: bool = False,
    ) -> None:
        self.model, self._predict, self.device = copy.deepcopy(model), predict, device
        self._overflow = OverflowWatch(halve(self.model)) if float16 else None
        self._transfers = (CudaTransfers if device.type == "cuda" else Transfers)(device)
        self._thread, self._latest = device_thread(device), Download({})
        self._on_thread(lambda: self.model.to(device))
        self.graphed = self._on_thread(lambda: GraphedPredict(self.predict)) if graphs else None
        runner = weakref.proxy(self)  # A cycle would leave each validation's weights on the GPU.
        self.batcher: Batcher[_Request, tuple[Download, slice]] = Batcher(
            lambda requests: runner._serve(requests), batch_size, self._thread
        )

    def __call__(self, images: NDArray[np.uint8], proposals: Array | None) -> Outputs:
        config, stage = self.model.config.input, self._transfers.stage
        sides = config.resized(images.shape[2], images.shape[1])
        # More padding would change the answers, so only equal shapes share a batch.
        padded = tuple(-(-side // config.pad_to_multiple) for side in sides)
        key = len(images), padded, None if proposals is None else proposals.shape
        with self._transfers.current():  # Or a new thread would start CUDA on the first GPU too.
            request = _Request(stage(images), None if proposals is None else stage(proposals))
            download, rows = self.batcher(key, request)
            download.wait()
        found = dict(download.tensors)
        if not found.pop(_FINITE, True):
            raise OverflowError
        # Copies, so that no result holds on to pinned memory.
        return {name: each.numpy()[rows].copy() for name, each in found.items()}

    def predict(self, inputs: Inputs) -> Prediction:
        """All that follows the resizing, with no wait on the host."""
        if self._overflow:
            self._overflow.reset()
        found = inputs.restore(self._predict(self.model, inputs))
        return found | ({_FINITE: self._overflow.all_finite()} if self._overflow else {})

    def settle(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def _on_thread(self, work: Callable[[], Any]) -> Any:
        def with_device() -> Any:
            with self._transfers.current():
                return work()

        return self._thread.submit(with_device).result()

    @torch.inference_mode()
    def _serve(self, requests: list[_Request]) -> list[tuple[Download, slice]]:
        with self._transfers.current(), nullcontext() if self._overflow else _true_float32():
            parts = zip(*map(self._prepare, requests), strict=True)
            found = (self.graphed or self.predict)(Inputs._make(map(_joined, parts)))
            earlier, self._latest = self._latest, self._transfers.download(found)
        earlier.wait()  # Meanwhile the next batch fills.
        ends = list(accumulate(len(request.pixels) for request in requests))
        return [(self._latest, rows) for rows in map(slice, [0, *ends], ends)]

    def _prepare(self, request: _Request) -> Inputs:
        upload = self._transfers.upload
        proposals = None if request.proposals is None else upload(request.proposals)
        return self.model.preprocess(upload(request.pixels), None, proposals)


def _joined(parts: tuple[Tensor, ...]) -> Tensor | None:
    return parts[0] if len(parts) == 1 or parts[0] is None else torch.cat(parts)


@contextmanager
def _true_float32() -> Iterator[None]:
    """By default cuDNN rounds float32 to TF32, which is no finer than float16."""
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = usual
