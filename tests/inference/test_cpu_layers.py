import numpy as np
import pytest
import torch
from torch import nn

from frcnn_cli import Detector
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.cpu_layers import SlicedLinear, WinogradConv
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.ops.kernels import winograd
from tests.helpers import ASTRONAUT, CAT, pixels_of

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 4, 4), (3, 7, 7), (2, 13, 18), (1, 2, 33)])
@pytest.mark.parametrize("activation", ["none", "relu"])
@torch.no_grad()
def test_winograd_equals_direct_convolution(shape, activation, monkeypatch):
    monkeypatch.setattr(winograd, "TILE_VALUES_PER_CHUNK", 100)
    conv, features = nn.Conv2d(12, 20, 3, padding=1), torch.randn(shape[0], 12, *shape[1:])
    wanted = conv(features).relu() if activation == "relu" else conv(features)
    torch.testing.assert_close(WinogradConv(conv, activation)(features), wanted, atol=1e-4, rtol=0)


@needs_onednn
@pytest.mark.parametrize("rows", [1, 37])
@torch.no_grad()
def test_a_sliced_linear_layer_equals_the_whole(rows):
    linear, inputs = nn.Linear(4000, 24), torch.randn(rows, 4000)
    torch.testing.assert_close(SlicedLinear(linear)(inputs), linear(inputs), atol=1e-4, rtol=0)


def test_a_long_job_finds_what_a_short_one_does():
    images = np.stack([pixels_of(path, (300, 200)) for path in (CAT, ASTRONAUT)])
    detectors = [
        Detector(locate(None).weights, device="cpu", engine="torch", expected_images=count)
        for count in (1, 100)
    ]
    agreement = compare(*(detector.backend.run(images) for detector in detectors))
    assert agreement.total and agreement.share == 1
