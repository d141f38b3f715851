"""Choosing a device, with the driver and torch's answers about it mocked."""

import platform
import sys
import warnings

import pytest
import torch

from frcnn_cli import devices
from frcnn_cli.devices import resolve_device
from frcnn_cli.distributed import run_distributed
from frcnn_cli.errors import FrcnnError, UsageError

PYPI = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")
V100, T4, RTX_4090 = (7, 0), (7, 5), (8, 9)


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    def install(*gpus, driver=(13, 0), cuda="13.0", built=PYPI, warning=None):
        def is_available():
            if warning:
                warnings.warn(warning, stacklevel=1)
            return bool(gpus)

        monkeypatch.setattr(devices, "_driver_cuda_version", lambda: driver)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built))
        monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "The card")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    devices._notice_once.cache_clear()
    return install


@pytest.mark.parametrize(
    ("gpu", "built"), [(T4, PYPI), (RTX_4090, PYPI), ((12, 1), PYPI), ((12, 0), ["compute_90"])]
)
def test_a_gpu_with_kernels_is_taken_in_silence(machine, capsys, gpu, built):
    machine(gpu, built=built)
    assert resolve_device("auto") == resolve_device("cuda") == "cuda:0"
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("gpus", "facts", "cause", "mend"),
    [
        ([V100], {}, "compute capability 7.0", "whl/cu126"),
        ([(6, 1)], {}, "compute capability 6.1", "whl/cu126"),
        ([(3, 7)], {}, "compute capability 3.7", "No current PyTorch"),
        ([(12, 0)], {"built": ["sm_90"], "cuda": "12.6"}, "kernels for sm_90 only", "whl/cu130"),
        ([(10, 3)], {"built": ["sm_100a"]}, "compute capability 10.3", "whl/cu130"),
        ([], {"driver": (12, 4)}, "driver supports CUDA 12.4", "whl/cu126"),
        ([], {"driver": (11, 8)}, "this PyTorch needs 13.0", "Update the driver."),
        ([], {"cuda": None}, "built without CUDA", "whl/cu130"),
        ([], {"cuda": None, "driver": (12, 8)}, "built without CUDA", "whl/cu126"),
        ([], {"warning": "CUDA initialization: Error 804"}, "Error 804", "nvidia-smi"),
        ([], {}, "finds no GPU", "nvidia-smi"),
    ],
)
def test_auto_says_once_why_it_passed_a_gpu_over(machine, capsys, gpus, facts, cause, mend):
    machine(*gpus, **facts)
    assert resolve_device("auto") == resolve_device("auto") == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and mend in line
    with pytest.raises(FrcnnError, match="--device cuda is not available") as raised:
        resolve_device("cuda")
    assert line.removeprefix("Not using cuda:0: ") in str(raised.value)


def test_auto_takes_the_first_gpu_that_works(machine):
    machine(V100, T4)
    assert resolve_device("auto") == "cuda:1"
    with pytest.raises(FrcnnError, match="2 CUDA devices"):
        resolve_device("cuda:2")


def test_every_process_s_gpu_is_checked_before_any_starts(machine):
    machine(T4, V100, T4)
    with pytest.raises(FrcnnError, match=r"cuda:1 .* capability 7\.0"):
        run_distributed(print, "cuda", 3)


@pytest.mark.parametrize("hidden", [False, True])
def test_torch_is_not_imported_where_there_is_plainly_no_gpu(machine, monkeypatch, capsys, hidden):
    machine(T4, driver=(13, 0) if hidden else None)
    if hidden:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert resolve_device("auto") == "cpu" and not capsys.readouterr().err
    for device, cause in {"cuda": "no NVIDIA driver", "mps": "Apple silicon"}.items():
        with pytest.raises(FrcnnError, match=cause):
            resolve_device(device)


def test_a_mac_takes_mps_if_torch_reaches_it(machine, monkeypatch, capsys):
    machine(driver=None)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(torch.backends.mps, "is_built", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert resolve_device("auto") == resolve_device("mps") == "mps"
    with pytest.raises(UsageError, match="cannot share mps"):
        run_distributed(print, "mps", 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert resolve_device("auto") == "cpu" and "Update macOS" in capsys.readouterr().err
