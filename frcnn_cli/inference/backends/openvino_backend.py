"""OpenVINO, for exported graphs on the CPU. Imports no torch."""

from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend, Outputs, cpu_workers, graph_inputs
from frcnn_cli.inference.backends.openvino_precision import halve_hidden_layers
from frcnn_cli.inference.openvino_runtime import import_openvino
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.io.info import ModelInfo

_RELEASES_FOR_ONNX_RUNTIME = ("0.1.", "0.2.", "0.3.")
"""Their graphs resize with `antialias` and with doubles, which OpenVINO computes differently."""


def has_openvino() -> bool:
    return find_spec("openvino") is not None


def openvino_obstacle(graph: Path) -> str | None:
    """Why a graph of unknown origin should be left to ONNX Runtime, if it should."""
    import onnx

    try:
        model = onnx.load(graph, "protobuf", load_external_data=False)
        height = model.graph.input[0].type.tensor_type.shape.dim[1]
    except Exception:  # A damaged file fails in many ways.
        return "it is damaged"
    if model.producer_version.startswith(_RELEASES_FOR_ONNX_RUNTIME):
        return f"frcnn {model.producer_version} exported it, and OpenVINO would give other boxes"
    if height.dim_value:
        return "it takes one shape only"
    is_quantised = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
    if is_quantised or any(_is_cast_to_half(node) for node in model.graph.node):
        return "it was exported with --half or --int8"
    return None


def _is_cast_to_half(node: Any) -> bool:
    from onnx import TensorProto

    return any(each.name == "to" and each.i == TensorProto.FLOAT16 for each in node.attribute)


class OpenVinoBackend(Backend):
    """Compiles once for all image sizes: a compile for each would cost more than it saves.

    `half` needs a processor with native bfloat16.
    """

    description = "OpenVINO on cpu"
    prefers_equal_shapes = True

    def __init__(self, path: Path, images: int = 1, half: bool = False) -> None:
        self.workers, self.half = cpu_workers(images), half
        try:
            ov = import_openvino()
            model = (core := ov.Core()).read_model(path)
            self.info = ModelInfo.from_metadata(_metadata(model), path)
            model.reshape({port: [1, *list(port.partial_shape)[1:]] for port in model.inputs})
            if half:
                halve_hidden_layers(model)
            settings = {
                # The graph's own types. By default all of it would be bfloat16, where there is any.
                "INFERENCE_PRECISION_HINT": ov.Type.dynamic,
                "INFERENCE_NUM_THREADS": usable_cores(),
                "NUM_STREAMS": self.workers,
                "ENABLE_CPU_PINNING": False,  # Two jobs would be pinned to the same cores.
                # By default it keeps kernels for every shape met: 0.6 GB more over 5,000 photos.
                "CPU_RUNTIME_CACHE_CAPACITY": "100",
            }
            compiled = core.compile_model(model, "CPU", settings)
        except (ImportError, OSError, RuntimeError) as error:
            cause = " ".join(str(error).split())[-300:]
            raise FrcnnError(f"OpenVINO cannot load {path}: {cause}") from None
        self._names = [output.any_name for output in model.outputs]
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(self.workers):
            self._idle.put(compiled.create_infer_request())

    def run(self, images: NDArray[np.uint8], proposals: Array | None = None) -> Outputs:
        inputs, request = graph_inputs(images, proposals), self._idle.get()
        try:
            rows = [
                request.infer({name: each[[n]] for name, each in inputs.items()}).to_tuple()
                for n in range(len(images))
            ]
        finally:
            self._idle.put(request)
        return dict(zip(self._names, map(np.concatenate, zip(*rows, strict=True)), strict=True))


def _metadata(model: Any) -> dict[str, str]:
    if not model.has_rt_info("framework"):
        return {}
    stored = model.get_rt_info("framework").astype(dict)
    return {key: value.astype(str) for key, value in stored.items()}
