import copy
import subprocess
import sys

import pytest
import torch

from frcnn_cli.models.layers.depthwise import speed_up_depthwise


@pytest.mark.parametrize(("side", "stride", "bias"), [(5, 1, True), (5, 2, False), (7, 1, True)])
def test_the_gradients_are_torch_s(side, stride, bias):
    plain = torch.nn.Conv2d(12, 12, side, stride, side // 2, groups=12, bias=bias)
    speed_up_depthwise(quick := torch.nn.Sequential(copy.deepcopy(plain)))
    features = torch.randn(2, 12, 9, 14, requires_grad=True)
    assert "Depthwise" in quick(features).grad_fn.name()
    gradients = [
        torch.autograd.grad(conv(features).square().sum(), [features, *conv.parameters()])
        for conv in (quick, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_the_gradients_under_bfloat16_are_near_float32_s():
    plain = torch.nn.Conv2d(12, 12, 5, 1, 2, groups=12)
    speed_up_depthwise(quick := torch.nn.Sequential(copy.deepcopy(plain)))
    features = torch.randn(2, 12, 9, 14, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        output = quick(features)
    assert output.dtype == torch.bfloat16
    ours = torch.autograd.grad(output.float().square().sum(), [features, *quick.parameters()])
    theirs = torch.autograd.grad(plain(features).square().sum(), [features, *plain.parameters()])
    for got, wanted in zip(ours, theirs, strict=True):
        assert (got - wanted).norm() < 0.02 * wanted.norm()


def test_starting_numba_leaves_torch_its_threads():
    code = "from frcnn_cli.ops.kernels.threads import *; torch.set_num_threads(1); share_threads()"
    command = [sys.executable, "-c", f"{code}; print(torch.get_num_threads())"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "1\n"
