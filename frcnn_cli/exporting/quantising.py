"""Static int8 quantisation of a graph's heavy layers."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from frcnn_cli.errors import UsageError
from frcnn_cli.geometry import Array

LEAST_WEIGHTS = 32_768
"""Smaller layers, depthwise ones among them, lose much accuracy and save little."""


def quantise(graph: onnx.ModelProto, feeds: Iterator[dict[str, Array]]) -> onnx.ModelProto:
    """Standard QDQ nodes, with activation ranges taken from sample inputs."""
    from onnxruntime.quantization import QuantType, quantize_static

    sizes = {weights.name: np.prod(weights.dims) for weights in graph.graph.initializer}
    readers = [name for node in graph.graph.node for name in node.input]
    heavy = [
        node.name
        for node in graph.graph.node
        if node.op_type in ("Conv", "Gemm")
        and sizes.get(node.input[1], 0) >= LEAST_WEIGHTS
        and readers.count(node.input[1]) == 1
    ]
    if not heavy:
        raise UsageError("This model has no layer large enough to gain from int8.")
    logging.disable(logging.WARNING)  # It advises on the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(graph, source)
            quantize_static(
                source,
                target,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                op_types_to_quantize=["Conv", "Gemm"],
                nodes_to_quantize=heavy,
                per_channel=True,
                reduce_range=True,  # Sums would saturate on processors without VNNI.
                activation_type=QuantType.QUInt8,
                calibration_providers=["CPUExecutionProvider"],
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)
