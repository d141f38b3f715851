"""Turning a model into an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnx import compose, helper
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from frcnn_cli.errors import FrcnnError
from frcnn_cli.exporting.onnx_ops import translations
from frcnn_cli.exporting.opset import OPSET
from frcnn_cli.exporting.sizing import Sizing
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.structures import Prediction

SCORE_THRESHOLD = "score_threshold"


class _OnCanvas(nn.Module):
    """Reads the resized size off a second input's shape, which a trace can leave free."""

    def __init__(self, model: DetectionModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, images: Tensor, canvas: Tensor, threshold: Tensor, proposals: Tensor | None = None
    ) -> Prediction:
        pixels = images.float()  # At once, since TensorRT computes nothing in uint8.
        return self.model(pixels, (canvas.shape[1], canvas.shape[0]), threshold, proposals)


def trace(model: DetectionModel) -> onnx.ModelProto:
    """The whole pipeline, with the score threshold as a second input that a check can lower."""
    images = torch.zeros(2, 300, 420, 3, dtype=torch.uint8)
    inputs = {"images": images, "canvas": torch.zeros(200, 330), SCORE_THRESHOLD: torch.zeros(())}
    free_axes = [(0, 1, 2), (0, 1), ()]
    if model.config.proposals:
        inputs["proposals"] = torch.zeros(2, 11, 4)
        free_axes.append((0, 1))
    pipeline = _OnCanvas(model).eval()
    with torch.no_grad():
        outputs = pipeline(*inputs.values())  # For their names and shapes.
    graph = to_onnx(pipeline, inputs, free_axes, list(outputs))
    sizing = to_onnx(Sizing(model.config.input), {"images": images}, [(0, 1, 2)], ["size"]).graph
    sizing = compose.add_prefix_graph(sizing, "sizing/", rename_inputs=False, rename_outputs=False)

    canvas = helper.make_node("ConstantOfShape", ["size"], ["canvas"])
    for node in reversed([*sizing.node, canvas]):
        graph.graph.node.insert(0, node)
    graph.graph.initializer.extend(sizing.initializer)
    del graph.graph.input[1]

    shapes: dict[str, Any] = {
        "images": ["N", "H", "W", 3],
        SCORE_THRESHOLD: [],
        "proposals": ["N", "R", 4],
    }
    shapes |= {name: ["N", *tensor.shape[1:]] for name, tensor in outputs.items()}
    for value in [*graph.graph.input, *graph.graph.output]:
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(helper.make_tensor_value_info(value.name, kind, shapes[value.name]))
    return graph


def to_onnx(
    module: nn.Module,
    inputs: dict[str, Tensor],
    free_axes: Sequence[Sequence[int]],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.onnx.export(
                torch.export.export(module.eval(), tuple(inputs.values()), dynamic_shapes=shapes),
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
