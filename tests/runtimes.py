"""Graphs in the runtimes that users take them to. Each gives a function from inputs to outputs."""

from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.onnx_backend import graph_inputs, open_session, run_session
from frcnn_cli.inference.openvino_runtime import import_openvino
from tests import tensorrt_rules
from tests.helpers import ASTRONAUT, CAT, pixels_of

HAS_OPENVINO = find_spec("openvino") is not None
needs_openvino = pytest.mark.skipif(not HAS_OPENVINO, reason="OpenVINO is not installed")
SLACK = 5
"""Half a pixel, and 0.005 in score."""


def large_photos(size=None):
    """Batches of one that the bundled model has to shrink. Tiling keeps their detail fine."""
    cat, astronaut = pixels_of(CAT, (451, 300)), pixels_of(ASTRONAUT, (512, 512))
    if size:
        return [
            np.tile(each, (4, 4, 1))[None, : size[1], : size[0]].copy() for each in (cat, astronaut)
        ]
    return [astronaut[None], np.tile(cat, (2, 3, 1))[None], np.tile(astronaut, (2, 1, 1))[None]]


def output_names(graph):
    return [output.name for output in onnx.load(graph).graph.output]


def onnx_runtime(graph):
    session = open_session(graph)
    return lambda images, proposals=None: run_session(session, graph_inputs(images, proposals))


def openvino(graph):
    core = import_openvino().Core()
    compiled = core.compile_model(
        core.read_model(graph), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )

    names = output_names(graph)

    def run(images, proposals=None):
        outputs = compiled(graph_inputs(images, proposals))
        return {name: outputs[name] for name in names}

    return run


def opencv(graph):
    import cv2

    network = cv2.dnn.readNetFromONNX(str(graph))
    names = output_names(graph)

    def run(images, proposals=None):
        for name, values in graph_inputs(images, proposals).items():
            network.setInput(values, name)
        return dict(zip(names, network.forward(names), strict=True))

    return run


def assert_same(wanted, found):
    agreement = compare(wanted, found, SLACK)
    assert agreement.total and agreement.share == 1, agreement


def assert_portable(path, images, proposals=None):
    """The graph keeps TensorRT's rules, and the others give ONNX Runtime's detections."""
    assert not tensorrt_rules.breaches(onnx.load(path))
    wanted = onnx_runtime(path)(images, proposals)
    for runtime in (opencv, openvino) if HAS_OPENVINO else (opencv,):
        assert_same(wanted, runtime(path)(images, proposals))
