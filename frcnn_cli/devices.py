"""The `--device` option. Imports no torch unless there may be a GPU to ask it about."""

import ctypes
import os
import platform
import re
import sys
import warnings
from functools import cache
from typing import TYPE_CHECKING

from frcnn_cli.console import counted, notice
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.machine import usable_cores

if TYPE_CHECKING:
    import torch

Obstacles = dict[str, str | None]
"""For each GPU of this machine, why torch cannot run there and how to mend that, or None."""

_INSTALL = (
    "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl"
)
_CUDA_12_BUILD, _CUDA_13_BUILD = f"{_INSTALL}/cu126", f"{_INSTALL}/cu130"
_notice_once = cache(notice)


def resolve_device(asked: str) -> str:
    """`cpu`, `mps` or `cuda:N`, for any of those, `auto` or `cuda`."""
    parsed = re.fullmatch(r"auto|cpu|mps|cuda(?::(\d+))?", asked)
    if not parsed:
        raise UsageError(f"--device takes auto, cpu, cuda, cuda:N or mps, not '{asked}'.")
    if asked == "cpu":
        return "cpu"
    if asked == "auto":
        return _best_device()
    device = "mps" if asked == "mps" else f"cuda:{int(parsed[1] or 0)}"
    if obstacle := _obstacle_to(device):
        raise FrcnnError(f"--device {asked} is not available: {obstacle}")
    return device


def torch_device(device: str) -> "torch.device":
    """Also holds torch to the cores that we may use; it does not see a container's quota."""
    import torch

    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    return torch.device(device)


def require_device(asked: str) -> None:
    """Fail now, before any long read or download, if a device asked for by name is not there."""
    if asked != "auto":
        resolve_device(asked)


def _best_device() -> str:
    for device, obstacle in (_cuda_obstacles() | _mps_obstacles()).items():
        if not obstacle:
            return device
        _notice_once(f"Not using {device}: {obstacle}")
    return "cpu"


def _obstacle_to(device: str) -> str | None:
    if device == "mps":
        return _mps_obstacles().get(device, "it needs a Mac with Apple silicon.")
    gpus = _cuda_obstacles()
    if device in gpus:
        return gpus[device]
    if gpus and all(gpus.values()):
        return gpus["cuda:0"]
    cause = "" if gpus else " There is no NVIDIA driver, or CUDA_VISIBLE_DEVICES hides every GPU."
    return f"PyTorch can use {counted(len(gpus), 'CUDA device')} here.{cause}"


def _mps_obstacles() -> Obstacles:
    if sys.platform != "darwin" or platform.machine() != "arm64":
        return {}
    import torch

    if torch.backends.mps.is_available():
        return {"mps": None}
    if torch.backends.mps.is_built():
        return {"mps": "PyTorch cannot reach Metal. Update macOS, or leave the virtual machine."}
    return {"mps": "this PyTorch was built without it. Run: pip install --force-reinstall torch"}


@cache
def _driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that NVIDIA's driver supports, or None where there is no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def _cuda_obstacles() -> Obstacles:
    driver = _driver_cuda_version()
    if not driver or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return {}
    import torch

    if not torch.version.cuda:
        build = _CUDA_13_BUILD if driver[0] >= 13 else _CUDA_12_BUILD
        return {"cuda:0": f"this PyTorch was built without CUDA. Run: {build}"}
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return {f"cuda:{n}": _lack_of_kernels(n) for n in range(torch.cuda.device_count())}
    if driver[0] < int(torch.version.cuda.partition(".")[0]):
        return {
            "cuda:0": f"the NVIDIA driver supports CUDA {driver[0]}.{driver[1]}, and this PyTorch "
            f"needs {torch.version.cuda}. Update the driver"
            + (f", or run: {_CUDA_12_BUILD}" if driver[0] == 12 else ".")
        }
    cause = " ".join(str(warned[0].message).split()) if warned else "the driver finds no GPU"
    return {"cuda:0": f"{cause.rstrip('.')}. Check nvidia-smi and CUDA_VISIBLE_DEVICES."}


def _lack_of_kernels(index: int) -> str | None:
    """`is_available` is true of any GPU that the driver knows, even one with no kernels."""
    import torch

    major, minor = torch.cuda.get_device_capability(index)
    built = torch.cuda.get_arch_list()
    if any(_runs_on(architecture, 10 * major + minor) for architecture in built):
        return None
    build = _CUDA_12_BUILD if major < 10 else _CUDA_13_BUILD
    return (
        f"{torch.cuda.get_device_name(index)} has compute capability {major}.{minor}, and this "
        f"PyTorch has kernels for {', '.join(built)} only. "
        + (f"Run: {build}" if major >= 5 else "No current PyTorch supports it.")
    )


def _runs_on(architecture: str, capability: int) -> bool:
    """Machine code (`sm_86`) runs on later GPUs of its generation, PTX (`compute_86`) on all."""
    kind, _, version = architecture.partition("_")
    built_for = int(version.rstrip("af"))
    if version.endswith("a"):  # It uses one model's own instructions.
        return capability == built_for
    return capability >= built_for and (kind == "compute" or capability // 10 == built_for // 10)
