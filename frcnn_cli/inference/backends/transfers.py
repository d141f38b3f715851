"""Moving images to a device and results back. On CUDA, the copies overlap the computing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.models.structures import Prediction


class Download(NamedTuple):
    tensors: Prediction
    """On the host, and not to be read before `wait` has returned."""
    wait: Callable[[], None] = lambda: None


class Transfers:
    """Plain copies, each of which waits. Only `stage` may be called off the device's thread."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def current(self) -> AbstractContextManager[Any]:
        """Within it, the device is its thread's default one."""
        return nullcontext()

    def stage(self, array: NDArray[Any]) -> Tensor:
        """A copy on the host, in the memory that uploads best."""
        return torch.tensor(array)

    def upload(self, staged: Tensor) -> Tensor:
        return staged.to(self.device)

    def download(self, found: Prediction) -> Download:
        return Download({name: each.cpu() for name, each in found.items()})


class CudaTransfers(Transfers):
    """Through pinned memory, with a stream for the uploads."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._uploads = torch.cuda.Stream(device)

    def current(self) -> AbstractContextManager[Any]:
        return torch.cuda.device(self.device)

    def stage(self, array: NDArray[Any]) -> Tensor:
        dtype = getattr(torch, array.dtype.name)
        staged = torch.empty(array.shape, dtype=dtype, pin_memory=True)
        staged.numpy()[:] = array
        return staged

    def upload(self, staged: Tensor) -> Tensor:
        computing = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._uploads):
            uploaded = staged.to(self.device, non_blocking=True)
        computing.wait_stream(self._uploads)
        uploaded.record_stream(computing)  # Or the next upload could reuse it before it is read.
        return uploaded

    def download(self, found: Prediction) -> Download:
        tensors = {name: each.to("cpu", non_blocking=True) for name, each in found.items()}
        copied = torch.cuda.Event(blocking=True)  # Those who wait sleep, and do not spin.
        copied.record(torch.cuda.current_stream(self.device))
        return Download(tensors, copied.synchronize)
