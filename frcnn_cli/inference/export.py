"""The whole pipeline as one ONNX graph, checked against torch before it is written."""

from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from frcnn_cli import __version__
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing
from frcnn_cli.inference.agreement import Agreement, compare
from frcnn_cli.inference.onnx_backend import open_session
from frcnn_cli.inference.tracing import FLOOR, trace
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo

CHECKED_SHAPES = ((1, 375, 500), (2, 701, 333))
LEAST_AGREEMENT = 0.9
"""Leaves room for near-ties, which are common among the faint detections that get checked."""


def export_onnx(model: FasterRCNN, info: ModelInfo, path: Path) -> Agreement:
    graph = trace(model)
    _store_exact_halves(graph)
    agreement = _check(graph, model)
    if agreement.share < LEAST_AGREEMENT:
        raise FrcnnError(
            f"ONNX Runtime gave only {agreement.matched} of torch's {agreement.total} "
            "detections, so nothing was written."
        )
    floor = np.array(model.config.output.score_floor, dtype=np.float32)
    del graph.graph.input[1]
    graph.graph.initializer.append(numpy_helper.from_array(floor, FLOOR))
    graph.producer_name, graph.producer_version = "frcnn", __version__
    helper.set_model_props(graph, info.to_metadata())
    onnx.checker.check_model(graph)
    with replacing(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())
    return agreement


def _store_exact_halves(graph: onnx.ModelProto) -> None:
    """Halve the weights that lose nothing by it, such as those read from a half-precision file."""
    for weights in graph.graph.initializer:
        values, name = numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size > 1024:
            with np.errstate(over="ignore"):
                halves = values.astype(np.float16)
            if np.array_equal(halves, values):
                weights.CopyFrom(numpy_helper.from_array(halves, f"{name}.half"))
                cast = helper.make_node("Cast", [weights.name], [name], to=TensorProto.FLOAT)
                graph.graph.node.insert(0, cast)


def _check(graph: onnx.ModelProto, model: FasterRCNN) -> Agreement:
    """Compare with the floor at 0, so that any model has detections to compare in any picture."""
    session, rng = open_session(graph.SerializeToString()), np.random.default_rng(0)
    agreements = []
    for count, height, width in CHECKED_SHAPES:
        images = np.stack([_clouds(width, height, rng) for _ in range(count)])
        with torch.inference_mode():
            wanted = [
                each.numpy() for each in model(torch.from_numpy(images), floor=torch.zeros(()))
            ]
        found = session.run(None, {"images": images, FLOOR: np.zeros((), dtype=np.float32)})
        agreements.append(compare(wanted, found))
    return Agreement(*map(sum, zip(*agreements, strict=True)))


def _clouds(width: int, height: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Noise with detail at every scale, like a photo's, so that few scores tie."""
    layers = [
        Image.fromarray(rng.integers(256, size=(cells, cells, 3), dtype=np.uint8)).resize(
            (width, height)
        )
        for cells in (4, 16, 128)
    ]
    return np.mean([np.asarray(layer) for layer in layers], axis=0).astype(np.uint8)
