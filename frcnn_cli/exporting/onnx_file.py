"""The whole pipeline as one ONNX graph, checked against torch before it is written."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from frcnn_cli import __version__
from frcnn_cli.data.media.images import Size
from frcnn_cli.data.media.synthetic import clouds
from frcnn_cli.errors import FrcnnError
from frcnn_cli.exporting.agreement import Agreement, compare
from frcnn_cli.exporting.quantising import quantise
from frcnn_cli.exporting.tracing import SCORE_THRESHOLD, trace
from frcnn_cli.files import write_file
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import graph_inputs
from frcnn_cli.inference.backends.onnx_backend import open_session, run_session
from frcnn_cli.inference.fusing import fuse_norms, halve
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.io.info import ModelInfo

CHECKED_SHAPES = ((1, 375, 500), (2, 701, 333))
RANDOM_PROPOSALS = 40
LEAST_AGREEMENT = 0.9
"""Leaves room for near-ties, which are common among the faint detections that get checked."""
LEAST_HALF_AGREEMENT = 0.5
HALF_SLACK = 30
"""How many times the usual tolerances a half-precision graph is allowed."""


def export_onnx(
    model: DetectionModel,
    info: ModelInfo,
    path: Path,
    half: bool = False,
    int8_samples: Iterable[NDArray[np.uint8]] | None = None,
    fused: bool = True,
    shape: Size | None = None,
) -> Agreement:
    """Write the graph. With `int8_samples`, quantise it on those pictures after the check.

    Without `fused` the weights stay as the model file has them, which may take half the space.
    With `shape` the graph takes one image of that width and height, as any samples must be.
    """
    traced = (halve if half else fuse_norms)(copy.deepcopy(model)) if fused else model
    graph = trace(traced, shape)
    if not fused:
        _store_exact_halves(graph)
    checked = [(1, shape[1], shape[0])] * len(CHECKED_SHAPES) if shape else CHECKED_SHAPES
    agreement = _check(graph, model, checked, HALF_SLACK if half else 1)
    if agreement.share < (LEAST_HALF_AGREEMENT if half else LEAST_AGREEMENT):
        raise FrcnnError(
            f"ONNX Runtime gave only {agreement.matched} of torch's {agreement.total} "
            "detections, so nothing was written."
        )
    threshold = np.array(model.config.output.score_threshold, dtype=np.float32)
    del graph.graph.input[1]
    graph.graph.initializer.append(numpy_helper.from_array(threshold, SCORE_THRESHOLD))
    if int8_samples is not None:
        rng, batches = np.random.default_rng(0), (sample[None] for sample in int8_samples)
        graph = quantise(
            graph, (graph_inputs(each, _some_proposals(model, each, rng)) for each in batches)
        )
    graph.producer_name, graph.producer_version = "frcnn", __version__
    helper.set_model_props(graph, replace(info, only_size=shape).to_metadata())
    onnx.checker.check_model(graph)
    write_file(path, graph.SerializeToString())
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


def _some_proposals(model: DetectionModel, images: Array, rng: np.random.Generator) -> Array | None:
    """Random boxes, for a model that must be given some."""
    if not model.config.proposals:
        return None
    corners = np.sort(rng.random((len(images), RANDOM_PROPOSALS, 2, 2)), axis=2)
    return (corners * images.shape[2:0:-1]).reshape(len(images), -1, 4).astype(np.float32)


def _check(
    graph: onnx.ModelProto,
    model: DetectionModel,
    shapes: Iterable[tuple[int, int, int]],
    slack: float,
) -> Agreement:
    """Compare at a threshold of 0, so that any model has detections to compare in any picture."""
    session, rng = open_session(graph.SerializeToString()), np.random.default_rng(0)
    agreements = []
    for count, height, width in shapes:
        images = np.stack([clouds(width, height, rng) for _ in range(count)])
        boxes = _some_proposals(model, images, rng)
        proposals = None if boxes is None else torch.from_numpy(boxes)
        with torch.inference_mode():
            wanted = model(torch.from_numpy(images), None, torch.zeros(()), proposals)
        inputs = graph_inputs(images, boxes) | {SCORE_THRESHOLD: np.zeros((), np.float32)}
        in_torch = {name: tensor.numpy() for name, tensor in wanted.items()}
        agreements.append(compare(in_torch, run_session(session, inputs), slack))
    return Agreement.sum(agreements)
