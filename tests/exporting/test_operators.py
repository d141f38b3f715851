"""The operators that graphs spell out, each against torch or Python."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch import nn

from frcnn_cli.exporting.sizing import Sizing
from frcnn_cli.exporting.tracing import sizing_graph, to_onnx
from frcnn_cli.models.config.preset_names import PRESETS
from frcnn_cli.models.config.presets import TORCHVISION_RESNET
from frcnn_cli.ops.nms import nms_keep
from frcnn_cli.ops.select import PADDING_SCORE, top_k
from tests import tensorrt_rules
from tests.helpers import random_boxes
from tests.runtimes import HAS_OPENVINO, onnx_runtime, openvino

RUNTIMES = [onnx_runtime, openvino] if HAS_OPENVINO else [onnx_runtime]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def in_each_runtime(graph):
    assert not tensorrt_rules.breaches(graph)
    onnx.save(graph, "m.onnx")
    return [runtime("m.onnx") for runtime in RUNTIMES]


def exported(function, example, axes=(), outputs=("out",)):
    graph = to_onnx(Function(function), {"images": example}, {"images": list(axes)}, outputs)
    return in_each_runtime(graph)


@pytest.mark.parametrize(
    ("mode", "antialias"), [("bilinear", True), ("bilinear", False), ("bicubic", True)]
)
def test_resizing_is_torchs(mode, antialias):
    def resize(pixels):
        return F.interpolate(pixels, (23, 31), mode=mode, antialias=antialias)

    runs = exported(resize, torch.zeros(2, 3, 50, 60), ["N", 3, "H", "W"])
    for size in [(1, 1), (23, 31), (46, 62), (9, 700), *torch.randint(2, 300, (12, 2)).tolist()]:
        pixels = 255 * torch.rand(2, 3, *size)
        for run in runs:
            np.testing.assert_allclose(run(pixels.numpy())["out"], resize(pixels), atol=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_both_kinds_of_gelu_are_torchs(dtype):
    def gelus(values):
        values = values.to(dtype)
        return torch.cat([F.gelu(values), F.gelu(values, approximate="tanh")]).float()

    values, tolerance = 3 * torch.randn(1, 200), 30 * torch.finfo(dtype).eps
    for run in exported(gelus, values):
        np.testing.assert_allclose(run(values.numpy())["out"], gelus(values), atol=tolerance)


def test_a_top_k_too_long_for_tensorrt_is_taken_in_rounds():
    scores = torch.randperm(2 * 9000).reshape(2, -1) - 9000.0
    scores[1, 5000:] = PADDING_SCORE
    for run in exported(lambda each: top_k(each, 8000), scores, outputs=("best", "index")):
        for found, wanted in zip(run(scores.numpy()).values(), top_k(scores, 8000), strict=True):
            np.testing.assert_array_equal(found, wanted)


def test_nms_takes_logits_faint_probabilities_and_empty_rows():
    def keep(rows):
        return nms_keep(rows[..., :4], rows[..., 4], 0.3, 60)

    scores = torch.stack([torch.randn(60) * 9, torch.rand(60) * 1e-20, -torch.arange(60.0)])
    scores = torch.where(torch.rand(3, 60) < 0.2, PADDING_SCORE, scores)
    rows = torch.cat([random_boxes(3, 60), scores[..., None]], dim=2)
    empty = rows.index_fill(2, torch.tensor(4), PADDING_SCORE)
    for run in exported(keep, rows):
        for each in (rows, empty):
            np.testing.assert_array_equal(run(each.numpy())["out"], keep(each))


@pytest.mark.parametrize("config", [PRESETS["compact"].input, TORCHVISION_RESNET.input])
def test_graphs_find_the_resized_size_that_python_does(config):
    sizes = [(side, side * 3 // 2) for side in range(1, 5000, 7)]
    sizes += [(side, side // 3 + 1) for side in range(1, 9000, 11)]
    sizes += [(side, side - 1) for side in range(12001, 30000, 401)]
    sizes += [(16001, 12007), (30011, 20), (15013, 15013)]
    runs = in_each_runtime(sizing_graph(config))
    for width, height in sizes:
        no_images = np.zeros((0, height, width, 3), np.uint8)
        for run in runs:
            assert tuple(run(no_images)["size"][::-1]) == config.resized(width, height)


def test_integers_round_as_doubles_do_for_any_limits():
    for short, long, width, height in (
        np.random.default_rng(0).integers(32, 4000, (500, 4)).tolist()
    ):
        config = replace(TORCHVISION_RESNET.input, short_side=short, long_side=short + long)
        found = Sizing(config)(torch.zeros(0, height, width, 3))
        assert tuple(found.tolist()[::-1]) == config.resized(width, height)
