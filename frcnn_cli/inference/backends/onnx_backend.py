"""ONNX Runtime, for exported graphs. Imports no torch."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend, Outputs, cpu_workers, graph_inputs
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.io.info import ModelInfo

# Read when the library loads. Detecting in a photo must not report to anyone.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_ERRORS_ONLY = 3


def open_session(
    graph: Path | bytes, device: str = "cpu", threads: int | None = None, shared: bool = False
) -> onnxruntime.InferenceSession:
    """A `shared` session is run by several threads at once."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = _ERRORS_ONLY
    # Its plans are kept for each image size, and would grow with a folder's variety.
    options.enable_mem_pattern = False
    # One arena would pass each buffer from core to core, out of the cache that holds it.
    options.enable_cpu_mem_arena = not shared
    # Smaller shares of work keep one slow core from holding up the rest.
    options.add_session_config_entry("session.dynamic_block_base", "4")
    providers: list[object] = ["CPUExecutionProvider"]
    if device != "cpu":
        with redirect_stdout(sys.stderr):  # It prints, and stdout may be JSON.
            onnxruntime.preload_dlls()
        cuda = {
            "device_id": int(device.split(":")[1]),
            # The default search is a slow one, and is repeated for each new image size.
            "cudnn_conv_algo_search": "HEURISTIC",
            "use_tf32": 0,  # TF32 is no finer than float16.
        }
        providers.insert(0, ("CUDAExecutionProvider", cuda))
    session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    if device != "cpu" and "CUDAExecutionProvider" not in session.get_providers():
        raise FrcnnError("ONNX Runtime could not load CUDA. Use --device cpu, or the .safetensors.")
    return session


def run_session(session: onnxruntime.InferenceSession, inputs: dict[str, Array]) -> Outputs:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


class OnnxBackend(Backend):
    def __init__(self, path: Path, device: str = "cpu", images: int = 1) -> None:
        cores, self.workers = usable_cores(), cpu_workers(images)
        try:
            self.session = open_session(path, device, cores - self.workers + 1, self.workers > 1)
        except FrcnnError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise FrcnnError(f"Cannot load {path}: {error}") from None
        self.info = ModelInfo.from_metadata(self.session.get_modelmeta().custom_metadata_map, path)
        self.description = f"ONNX Runtime on {device}"

    def run(self, images: NDArray[np.uint8], proposals: Array | None = None) -> Outputs:
        return run_session(self.session, graph_inputs(images, proposals))
