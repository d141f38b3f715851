"""The `--device` option. Imports no torch unless there may be a GPU to ask it about."""

import ctypes
import re
import sys
from functools import cache
from typing import TYPE_CHECKING

from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.machine import usable_cores

if TYPE_CHECKING:
    import torch


@cache
def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def resolve_device(asked: str) -> str:
    """`cpu` or `cuda:N`, for `auto`, `cpu`, `cuda` or `cuda:N`."""
    parsed = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", asked)
    if not parsed:
        raise UsageError(f"--device takes auto, cpu, cuda or cuda:N, not '{asked}'.")
    if asked == "cpu":
        return "cpu"
    gpus, index = 0, int(parsed[1] or 0)
    if _has_cuda_driver():
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index < gpus:
        return f"cuda:{index}"
    if asked == "auto":
        return "cpu"
    raise FrcnnError(
        f"--device {asked} is not available: PyTorch can use {gpus} CUDA devices here."
    )


def torch_device(device: str) -> "torch.device":
    """Also holds torch to the cores that we may use; it does not see a container's quota."""
    import torch

    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    return torch.device(device)


def require_device(asked: str) -> None:
    """Fail now, before any long read or download, if a device asked for by name is not there."""
    if asked != "auto":
        resolve_device(asked)
