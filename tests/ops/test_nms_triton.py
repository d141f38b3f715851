import importlib.util
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch

from frcnn_cli.ops import kernels
from frcnn_cli.ops.nms import CudaNms, nms_keep
from frcnn_cli.ops.select import PADDING_SCORE
from tests.helpers import ROOT, random_boxes

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")


def rows_of(slots):
    boxes, scores = random_boxes(6, slots), torch.rand(6, slots)
    scores[scores < 0.2] = scores[4] = PADDING_SCORE
    return boxes, scores


def check_kernel(device, lengths=(1, 37, 600)):
    torch.manual_seed(0)
    kernel = CudaNms()
    for slots in lengths:
        boxes, scores = rows_of(slots)
        wanted = nms_keep(boxes, scores, 0.3, slots)
        ranks = scores.argsort(dim=1, descending=True, stable=True)
        for limit in (5, slots):
            found = kernel(boxes.to(device), scores.to(device), 0.3, limit).cpu().gather(1, ranks)
            ranked = wanted.gather(1, ranks)
            assert torch.equal(found, ranked & (ranked.cumsum(dim=1) <= limit))
    assert not kernel.waits_for_host


@needs_triton
def test_the_kernel_agrees_with_its_reference_in_the_interpreter():
    # Triton reads the setting as it loads, hence the new process.
    code = "from tests.ops.test_nms_triton import check_kernel; check_kernel('cpu')"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)


@needs_triton
@pytest.mark.parametrize(("capability", "slots"), [(75, 1000), (89, 100), (90, 12000), (120, 2000)])
def test_the_kernel_compiles_with_no_gpu(capability, slots, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    from frcnn_cli.ops.kernels.nms_triton import _suppress, launch_options

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    options = launch_options(slots)
    types = ("*fp32", "*i32", "*i32", "i32", "fp32", "i32", "constexpr")
    signature = dict(zip(_suppress.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(_suppress, signature, {"block": options.pop("block")})
    built = triton.compile(source, GPUTarget("cuda", capability, 32), options)
    assert built.asm["cubin"] and f".target sm_{capability}" in built.asm["ptx"]
    assert "f64" not in built.asm["ptx"]


def check_fallback(kernel, capsys, cause):
    boxes, scores = rows_of(40)
    for _ in range(2):
        assert torch.equal(kernel(boxes, scores, 0.3, 40), nms_keep(boxes, scores, 0.3, 40))
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("NMS moves to the CPU") and cause in said


def test_without_triton_the_cpu_takes_over(monkeypatch, capsys):
    monkeypatch.delattr(kernels, "nms_triton", raising=False)
    monkeypatch.delitem(sys.modules, "frcnn_cli.ops.kernels.nms_triton", raising=False)
    monkeypatch.setitem(sys.modules, "triton", None)
    check_fallback(CudaNms(), capsys, "import of triton")


@needs_triton
def test_a_launch_that_triton_refuses_falls_back(capsys):
    check_fallback(CudaNms(), capsys, "needs Triton and a C compiler")  # These rows are on the CPU.


@needs_triton
def test_a_kernel_that_gives_a_wrong_answer_is_not_used(monkeypatch, capsys):
    keeps_all = mock.Mock(side_effect=lambda boxes, scores, *_: scores > PADDING_SCORE)
    monkeypatch.setattr("frcnn_cli.ops.kernels.nms_triton.nms_keep", keeps_all)
    check_fallback(CudaNms(), capsys, "wrong answer")


def test_a_failure_in_mid_job_falls_back_unless_it_is_lack_of_memory(monkeypatch, capsys):
    failures = [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("no C compiler")]
    failing = mock.Mock(**{"nms_keep.side_effect": [None, *failures]})
    monkeypatch.setattr(kernels, "nms_triton", failing, raising=False)
    (kernel := CudaNms())(*rows_of(3), 0.3, 3)
    with pytest.raises(torch.OutOfMemoryError):
        kernel(*rows_of(3), 0.3, 3)
    check_fallback(kernel, capsys, "no C compiler")
