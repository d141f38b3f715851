"""Choosing the back end that finishes a job soonest."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from frcnn_cli.console import notice
from frcnn_cli.devices import resolve_device, torch_device
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.inference.backends.base import Backend
from frcnn_cli.inference.backends.onnx_backend import OnnxBackend
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.precision import Precision, require_precision
from frcnn_cli.serving.graph_cache import CachedGraph

if TYPE_CHECKING:
    from frcnn_cli.models.detectors.base import DetectionModel

ENGINES = ("auto", "torch", "onnx", "cuda-graphs")

# The job sizes, in images, at which each start-up cost is earned back.
IMAGES_FOR_CPU_LAYERS = 4
IMAGES_FOR_CUDA = 200
IMAGES_FOR_EXPORT = 500


def open_backend(
    files: ModelFiles,
    device: str,
    images: int | None,
    engine: str = "auto",
    precision: Precision = "auto",
    patient: bool = False,
) -> Backend:
    """`images` is how many the job holds, or None if they will come one by one without end.

    A `patient` caller waits for an export even where the job is too short to repay it.
    """
    if engine not in ENGINES:
        raise UsageError(f"--engine takes {', '.join(ENGINES)}, not '{engine}'.")
    require_precision(precision)
    only_onnx = engine == "onnx" or not files.weights
    if engine in ("auto", "onnx") and (ready := _ready_graph(files, device, images, only_onnx)):
        return ready
    chosen = resolve_device(device)
    if engine == "cuda-graphs" and not chosen.startswith("cuda"):
        raise FrcnnError("--engine cuda-graphs needs a CUDA device.")

    from frcnn_cli.inference.backends.torch_backend import TorchBackend
    from frcnn_cli.models.io.model_file import load_any

    model, info = load_any(files)
    if only_onnx:
        return _open_graph(_export(files, model, info), device, images)
    repaid = patient or (images or 0) >= IMAGES_FOR_EXPORT
    if engine == "auto" and chosen == "cpu" and repaid and info.config.favours_onnx:
        try:
            return _open_graph(_export(files, model, info), chosen, images)
        except (FrcnnError, OSError) as error:
            notice(f"Staying with PyTorch: {error}")
    long_job = images is None or images >= IMAGES_FOR_CPU_LAYERS
    half, graphs = _halves(precision, chosen), engine == "cuda-graphs"
    return TorchBackend(model, info, torch_device(chosen), long_job, graphs, half=half)


def _halves(precision: Precision, device: str) -> bool:
    return precision == "half" or (precision == "auto" and device.startswith("cuda"))


def open_proposer(files: ModelFiles, device: str, precision: Precision) -> Backend:
    """A back end whose detections are the RPN's proposals."""
    from frcnn_cli.inference.backends.torch_backend import ProposalBackend
    from frcnn_cli.models.io.model_file import load_any

    chosen = resolve_device(device)
    return ProposalBackend(*load_any(files), torch_device(chosen), half=_halves(precision, chosen))


def _ready_graph(
    files: ModelFiles, device: str, images: int | None, only_onnx: bool
) -> Backend | None:
    """ONNX Runtime on a graph that exists, unless torch on a GPU would be quicker."""
    graph = files.graph or CachedGraph(files).find(even_if_slower=only_onnx)
    if not graph:
        return None
    if device == "auto" and images is not None and images < IMAGES_FOR_CUDA:
        device = "cpu"
    if not only_onnx and resolve_device(device) != "cpu":
        return None
    try:
        return _open_graph(graph, device, images)
    except FrcnnError:
        if files.graph or resolve_device(device) != "cpu":
            raise
        graph.unlink()  # A damaged copy, which the weights can give again.
        return None


def _open_graph(graph: Path, device: str, images: int | None) -> Backend:
    if (chosen := resolve_device(device)) == "mps":
        if device == "mps":
            raise UsageError("A graph cannot run on mps. Use --device cpu, or the .safetensors.")
        chosen = "cpu"
    if device == "auto" and chosen != "cpu":
        with suppress(FrcnnError):
            return OnnxBackend(graph, chosen, images or 1)
        chosen = "cpu"
    return OnnxBackend(graph, chosen, images or 1)


def _export(files: ModelFiles, model: "DetectionModel", info: ModelInfo) -> Path:
    from frcnn_cli.exporting.onnx_file import export_onnx

    notice("Exporting this model for ONNX Runtime, once; it takes about half a minute")
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, info, graph := Path(folder, "model.onnx"))
        return CachedGraph(files).store(graph, info.config)
