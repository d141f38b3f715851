import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

from frcnn_cli import Detector
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.cpu_layers import ResidualBlock, SlicedLinear, WinogradConv
from frcnn_cli.inference.fusing import fuse_norms
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.models.layers.folding import fold_batch_norms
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


@needs_onednn
@pytest.mark.parametrize("build", [torchvision.models.get_model, timm.create_model])
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
@torch.no_grad()
def test_fused_residual_blocks_equal_the_libraries(build, name):
    network = build(name).eval()
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.weight.uniform_(0.3, 1)  # timm starts each branch's last at 0.
    first = network.layer3[0].conv1.in_channels
    inputs = [torch.randn(1, first, *size) for size in ((13, 18), (6, 5))]
    stages = nn.Sequential(*network.layer3[:2], *network.layer4[:2])
    wanted = [stages(each) for each in inputs]
    fold_batch_norms(stages, inputs[0])
    assert all(map(ResidualBlock.suits, fuse_norms(stages)))
    fused = nn.Sequential(*map(ResidualBlock, stages))
    for features, answer in zip(inputs, wanted, strict=True):
        torch.testing.assert_close(fused(features), answer, atol=1e-3, rtol=1e-3)


def test_bfloat16_layers_move_a_detection_little():
    weights, image = locate(None).weights, pixels_of(CAT, (300, 200))
    exact, rounded = (
        Detector(weights, device="cpu", engine="torch", precision=precision)(image)[0]
        for precision in ("float32", "half")
    )
    assert exact.labels == rounded.labels == ["cat"] and rounded.boxes.dtype == np.float32
    np.testing.assert_allclose(rounded.scores, exact.scores, atol=0.03)
    np.testing.assert_allclose(rounded.boxes, exact.boxes, atol=5)


def test_a_long_job_finds_what_a_short_one_does():
    images = np.stack([pixels_of(path, (300, 200)) for path in (CAT, ASTRONAUT)])
    detectors = [
        Detector(locate(None).weights, device="cpu", engine="torch", expected_images=count)
        for count in (1, 50)
    ]
    agreement = compare(*(detector.backend.run(images) for detector in detectors))
    assert agreement.total and agreement.share == 1
