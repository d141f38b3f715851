"""The bundled model in other runtimes, on photos that its graph has to shrink."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from frcnn_cli import Detector
from frcnn_cli.models.io.zoo import locate
from tests import tensorrt_rules
from tests.helpers import CAT
from tests.runtimes import (
    assert_same,
    large_photos,
    needs_openvino,
    onnx_runtime,
    opencv,
    openvino,
)

SHAPE = (1280, 720)


@pytest.fixture(scope="module")
def in_torch():
    return Detector(locate(None).weights, device="cpu", engine="torch", precision="float32")


@pytest.fixture(scope="module")
def fixed(frcnn, tmp_path_factory):
    path = tmp_path_factory.mktemp("fixed") / "m.onnx"
    outcome = frcnn("export", "--model", "voc-compact", "--shape", "1280,720", "--out", path)
    assert outcome.code == 0, outcome.err
    return path


@pytest.mark.parametrize("runtime", [pytest.param(openvino, marks=needs_openvino), opencv])
@pytest.mark.parametrize("shape", [None, SHAPE])
def test_a_runtime_gives_onnx_runtimes_and_torchs_detections(runtime, shape, fixed, in_torch):
    graph = fixed if shape else locate(None).graph
    run, reference = runtime(graph), onnx_runtime(graph)
    for images in large_photos(shape):
        found = run(images)
        assert_same(reference(images), found)
        assert_same(in_torch.backend.run(images), found)
    blank = np.full_like(images, 128)
    assert run(blank)["counts"] == reference(blank)["counts"]


def test_a_fixed_graph_states_every_size(fixed):
    graph = onnx.load(fixed).graph
    sizes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in [*graph.input, *graph.output]
    }
    results = {"boxes": [1, 100, 4], "scores": [1, 100], "labels": [1, 100], "counts": [1]}
    assert sizes == {"images": [1, 720, 1280, 3], "masks": [1, 100, 28, 28]} | results


def test_detect_takes_a_fixed_graphs_size_and_refuses_any_other(frcnn, fixed, in_torch):
    images = large_photos(SHAPE)[1]
    Image.fromarray(images[0]).save("fits.png")
    outcome = frcnn("detect", "fits.png", CAT, "--model", fixed, "--json", "--precision", "float32")
    assert (
        outcome.code == 1
        and "cat.jpg is 451x300, but this graph takes only 1280x720" in outcome.err
    )
    best = outcome.records[0]["detections"][0]
    assert best["box"] == pytest.approx(in_torch.backend.run(images)["boxes"][0, 0], abs=0.5)


def test_both_graphs_keep_tensorrts_rules(fixed):
    for graph in (fixed, locate(None).graph):
        assert tensorrt_rules.breaches(onnx.load(graph)) == []


@pytest.mark.parametrize(
    ("kind", "node", "why"),
    [
        (TensorProto.UINT8, helper.make_node("Transpose", ["x"], ["y"]), "input of type"),
        (TensorProto.DOUBLE, helper.make_node("Add", ["x", "x"], ["y"]), "input of type"),
        (TensorProto.FLOAT, helper.make_node("TopK", ["x", "k"], ["y", "i"]), "too large"),
        (
            TensorProto.FLOAT,
            helper.make_node("Resize", ["x", "", "", "k"], ["y"], antialias=1),
            "antialias",
        ),
        (TensorProto.FLOAT, helper.make_node("MaxRoiPool", ["x", "x"], ["y"]), "unsupported"),
    ],
)
def test_the_rules_see_what_tensorrt_refuses(kind, node, why):
    inputs = [helper.make_tensor_value_info("x", kind, [5000])]
    constants = [numpy_helper.from_array(np.array([3840]), "k")]
    model = helper.make_model(helper.make_graph([node], "one node", inputs, [], constants))
    assert why in " ".join(tensorrt_rules.breaches(model))
