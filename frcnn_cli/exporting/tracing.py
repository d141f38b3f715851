"""Turning a model into an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence

import onnx
import torch
from onnx import compose, helper
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from frcnn_cli.data.media.images import Size
from frcnn_cli.errors import FrcnnError
from frcnn_cli.exporting.onnx_ops import translations
from frcnn_cli.exporting.opset import OPSET
from frcnn_cli.exporting.sizing import Sizing
from frcnn_cli.models.config import InputConfig
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.structures import Prediction

SCORE_THRESHOLD = "score_threshold"

Axis = int | str
"""A length, or the name of a free one."""
Axes = dict[str, list[Axis]]
_FREE_IMAGES: list[Axis] = ["N", "H", "W", 3]


class _Pipeline(nn.Module):
    """Reads any resized size off the shape of `canvas`, which a trace can leave free."""

    def __init__(self, model: DetectionModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        images: Tensor,
        score_threshold: Tensor,
        proposals: Tensor | None = None,
        canvas: Tensor | None = None,
    ) -> Prediction:
        size = None if canvas is None else (canvas.shape[1], canvas.shape[0])
        # Floats at once, since TensorRT computes nothing in uint8.
        return self.model(images.float(), size, score_threshold, proposals)


def trace(model: DetectionModel, shape: Size | None = None) -> onnx.ModelProto:
    """The whole pipeline, with the score threshold as a second input that a check can lower.

    With `shape` it takes one image of that width and height.
    """
    count, (width, height) = (1, shape) if shape else (2, (420, 300))
    images = torch.zeros(count, height, width, 3, dtype=torch.uint8)
    batch: Axis = 1 if shape else "N"
    inputs = {"images": images, SCORE_THRESHOLD: torch.zeros(())}
    axes: Axes = {"images": list(images.shape) if shape else _FREE_IMAGES, SCORE_THRESHOLD: []}
    if model.config.proposals:
        inputs["proposals"], axes["proposals"] = torch.zeros(count, 11, 4), [batch, "R", 4]
    if free_size := not (shape or model.config.input.stretch_to):
        inputs["canvas"], axes["canvas"] = torch.zeros(200, 330), ["h", "w"]
    pipeline = _Pipeline(model).eval()
    with torch.no_grad():
        outputs = pipeline(**inputs)  # For their names and shapes.
    graph = to_onnx(pipeline, inputs, axes, list(outputs))
    if free_size:
        _compute_canvas(graph.graph, sizing_graph(model.config.input).graph)

    axes |= {name: [batch, *tensor.shape[1:]] for name, tensor in outputs.items()}
    for value in [*graph.graph.input, *graph.graph.output]:
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(helper.make_tensor_value_info(value.name, kind, axes[value.name]))
    return graph


def sizing_graph(config: InputConfig) -> onnx.ModelProto:
    """From `images` to their resized `size`."""
    images = torch.zeros(2, 300, 420, 3, dtype=torch.uint8)
    return to_onnx(Sizing(config), {"images": images}, {"images": _FREE_IMAGES}, ["size"])


def _compute_canvas(graph: onnx.GraphProto, sizing: onnx.GraphProto) -> None:
    """Replace the last input with a tensor of the size that `sizing` gives."""
    sizing = compose.add_prefix_graph(sizing, "sizing/", rename_inputs=False, rename_outputs=False)
    canvas = helper.make_node("ConstantOfShape", ["size"], ["canvas"])
    for node in reversed([*sizing.node, canvas]):
        graph.node.insert(0, node)
    graph.initializer.extend(sizing.initializer)
    del graph.input[-1]


def to_onnx(
    module: nn.Module, inputs: dict[str, Tensor], axes: Axes, outputs: Sequence[str]
) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    free = {
        name: {
            n: torch.export.Dim.DYNAMIC
            for n, axis in enumerate(axes[name])
            if isinstance(axis, str)
        }
        for name in inputs
    }
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.onnx.export(
                torch.export.export(module.eval(), (), inputs, dynamic_shapes=free),
                input_names=list(inputs),
                output_names=outputs,
                opset_version=OPSET,
                custom_translation_table=translations(),
                verbose=False,
            )
        except RuntimeError as error:
            raise FrcnnError(f"This model cannot be exported: {str(error)[:300]}") from error
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # They hold source paths.
    graph = program.model_proto
    del graph.graph.value_info[:]
    return graph
