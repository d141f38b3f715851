"""Choosing the back end that finishes a job soonest."""

import shutil
from contextlib import suppress
from pathlib import Path

from frcnn_cli.console import notice
from frcnn_cli.devices import resolve_device, torch_device
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import replacing
from frcnn_cli.inference.backend import Backend
from frcnn_cli.inference.graph_cache import cached_graph_path, drop_oldest_graphs
from frcnn_cli.models.catalog import ModelFiles
from frcnn_cli.models.info import read_weights_info

ENGINES = ("auto", "torch", "onnx", "cuda-graphs")

# The job sizes, in images, at which each start-up cost is earned back.
IMAGES_FOR_CPU_LAYERS = 4
IMAGES_FOR_CUDA = 200
IMAGES_FOR_EXPORT = 500


def open_backend(
    files: ModelFiles, device: str, images: int | None, engine: str = "auto"
) -> Backend:
    """`images` is how many the job holds, or None if they will come one by one without end."""
    if engine not in ENGINES:
        raise UsageError(f"--engine takes {', '.join(ENGINES)}, not '{engine}'.")
    if engine in ("auto", "onnx") and (backend := _onnx_backend(files, device, images, engine)):
        return backend
    chosen = resolve_device(device)
    if engine == "cuda-graphs" and chosen == "cpu":
        raise FrcnnError("--engine cuda-graphs needs a CUDA device.")

    from frcnn_cli.inference.torch_backend import TorchBackend
    from frcnn_cli.models.model_file import load_any

    long_job = images is None or images >= IMAGES_FOR_CPU_LAYERS
    return TorchBackend(*load_any(files), torch_device(chosen), long_job, engine == "cuda-graphs")


def _onnx_backend(
    files: ModelFiles, device: str, images: int | None, engine: str
) -> Backend | None:
    """ONNX Runtime, if it was asked for or will be the quicker."""
    required = engine == "onnx" or not files.weights
    if not (required or _is_light(files)):
        return None
    from frcnn_cli.inference.onnx_backend import OnnxBackend

    graph = files.graph or cached_graph_path(files)
    brief = device == "auto" and graph.exists() and images is not None and images < IMAGES_FOR_CUDA
    chosen = "cpu" if brief else resolve_device(device)
    if required:
        if not graph.exists():
            _export_to_cache(files, graph)
        if device == "auto" and chosen != "cpu":
            with suppress(FrcnnError):
                return OnnxBackend(graph, chosen, images or 1)
            chosen = "cpu"
        return OnnxBackend(graph, chosen, images or 1)
    if chosen != "cpu":
        return None
    try:
        if not graph.exists() and (images or 0) >= IMAGES_FOR_EXPORT:
            _export_to_cache(files, graph)
        return OnnxBackend(graph, chosen, images or 1) if graph.exists() else None
    except (FrcnnError, OSError) as error:
        notice(f"Using PyTorch, since the cached graph failed: {error}")
        if not files.graph:
            with suppress(OSError):
                graph.unlink()
        return None


def _is_light(files: ModelFiles) -> bool:
    """Light models run faster in ONNX Runtime; the others in torch, by Winograd's method."""
    if files.graph or files.is_checkpoint:
        return bool(files.graph)
    return read_weights_info(files.file).config.is_light


def _export_to_cache(files: ModelFiles, path: Path) -> None:
    notice("Exporting this model for ONNX Runtime, once; it takes about half a minute")
    from frcnn_cli.inference.export import export_onnx
    from frcnn_cli.models.model_file import load_any

    export_onnx(*load_any(files), path)
    drop_oldest_graphs()


def offer_to_cache(files: ModelFiles, graph: Path) -> None:
    """Keep a copy of a full-precision export, so that `detect` need not start torch."""
    if not files.graph and _is_light(files):
        with suppress(OSError), replacing(cached_graph_path(files)) as scratch:
            shutil.copyfile(graph, scratch)
            drop_oldest_graphs()
