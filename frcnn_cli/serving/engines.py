"""Choosing the back end that finishes a job soonest."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from frcnn_cli.arguments import require_choice
from frcnn_cli.console import notice
from frcnn_cli.devices import resolve_device, torch_device
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.exporting.mask_branch import branch_of, write_apart, write_joined
from frcnn_cli.inference.backends.base import Backend
from frcnn_cli.inference.backends.openvino_backend import (
    OpenVinoBackend,
    has_openvino,
    openvino_obstacle,
)
from frcnn_cli.machine import has_native_bfloat16, map_large_blocks, release_freed_memory
from frcnn_cli.models.config import DenseConfig
from frcnn_cli.models.io.assumptions import tell_assumptions
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.precision import PRECISIONS, Precision
from frcnn_cli.serving.graph_cache import CachedGraph

if TYPE_CHECKING:
    from frcnn_cli.models.detectors.base import DetectionModel

GRAPH_ENGINES = ("onnx", "openvino")
ENGINES = ("auto", "torch", *GRAPH_ENGINES, "cuda-graphs")

# The job sizes, in images, at which each start-up cost is earned back.
IMAGES_FOR_CPU_LAYERS = 4
IMAGES_FOR_BFLOAT16 = 150
IMAGES_FOR_CUDA = 200
IMAGES_FOR_OPENVINO = 1000
IMAGES_FOR_EXPORT = 1000
IMAGES_FOR_CHECKPOINT_EXPORT = 2500
"""Much of torchvision's MobileNet-320's time is in one wide layer, which a graph runs no faster."""


class Job(NamedTuple):
    files: ModelFiles
    device: str
    images: int | None
    engine: str
    precision: Precision
    patient: bool = False
    masks: bool = False

    def repays(self, least_images: int) -> bool:
        return self.patient or (self.images or 0) >= least_images

    @property
    def needs_graph(self) -> bool:
        return self.engine in GRAPH_ENGINES or not self.files.weights

    def is_half_on(self, device: str) -> bool:
        if self.precision != "auto":
            return self.precision == "half"
        if device != "cpu":
            return device.startswith("cuda")
        is_ours = self.files.weights is not None and not self.files.is_checkpoint
        return is_ours and self.repays(IMAGES_FOR_BFLOAT16) and has_native_bfloat16()


def open_backend(
    files: ModelFiles,
    device: str,
    images: int | None,
    engine: str = "auto",
    precision: Precision = "auto",
    patient: bool = False,
    masks: bool = False,
) -> Backend:
    """`images` is how many the job holds, or None if they will come one by one without end.

    A `patient` caller waits for an export or a compile even where the job is too short to repay it.
    """
    require_choice("--engine", engine, ENGINES)
    require_choice("--precision", precision, PRECISIONS)
    if engine == "openvino":
        if not has_openvino():
            raise FrcnnError("--engine openvino needs the openvino package, which is missing.")
        if device not in ("auto", "cpu"):
            raise UsageError("--engine openvino runs on the CPU only.")
        device = "cpu"
    job = Job(files, device, images, engine, precision, patient, masks)
    if not (backend := _ready_graph(job)):
        backend = _open_weights(job)
        release_freed_memory()
    if masks and not backend.info.config.masks:
        raise UsageError(f"{files.name} has no mask head. Train one with --arch mask-rcnn.")
    return backend


def open_proposer(files: ModelFiles, device: str, precision: Precision) -> Backend:
    """A back end whose detections are the RPN's proposals."""
    from frcnn_cli.inference.backends.torch_backend import ProposalBackend
    from frcnn_cli.models.io.model_file import load_any

    chosen = resolve_device(device)
    half = Job(files, chosen, None, "torch", precision).is_half_on(chosen)
    model, info = load_any(files)
    if isinstance(info.config, DenseConfig):
        raise UsageError(f"{info.config.arch} is a dense detector: it has no proposals to score.")
    return ProposalBackend(model, info, torch_device(chosen), half=half)


def _graph_will_do(job: Job, device: str) -> bool:
    """Whether a graph is asked for, or is at least as good as torch for a light model."""
    if job.engine not in ("auto", *GRAPH_ENGINES):
        return False
    if job.needs_graph:
        return True
    can_halve = has_openvino() and has_native_bfloat16() if job.precision == "half" else True
    return can_halve and resolve_device(device) == "cpu"


def _ready_graph(job: Job) -> Backend | None:
    """A back end on a graph that exists already, which needs no torch."""
    files, is_short = job.files, job.images is not None and job.images < IMAGES_FOR_CUDA
    device = "cpu" if job.device == "auto" and is_short else job.device
    if not _graph_will_do(job, device):
        return None
    if not (graph := files.graph or CachedGraph(files).find(even_if_slower=job.needs_graph)):
        return None
    try:
        backend = _open_graph(graph, job._replace(device=device))
    except FrcnnError as error:
        if files.graph or isinstance(error, UsageError) or resolve_device(device) != "cpu":
            raise
        with suppress(OSError):
            graph.unlink()  # A damaged copy, which the weights can give again.
        return None
    if files.is_checkpoint:
        tell_assumptions(files.file, backend.info.config, files.hints)
    return backend


def _open_weights(job: Job) -> Backend:
    device = resolve_device(job.device)
    if job.engine == "cuda-graphs" and not device.startswith("cuda"):
        raise FrcnnError("--engine cuda-graphs needs a CUDA device.")

    half = job.is_half_on(device)
    if saves_memory := device == "cpu" and not half:
        map_large_blocks(True)

    from frcnn_cli.inference.backends.torch_backend import TorchBackend
    from frcnn_cli.models.boxes_only import without_masks
    from frcnn_cli.models.io.model_file import load_any

    model, info = load_any(job.files)
    if saves_memory and info.config.has_light_backbone:
        map_large_blocks(False)
    if job.needs_graph:
        return _open_export(job, model, info)
    least = IMAGES_FOR_CHECKPOINT_EXPORT if job.files.is_checkpoint else IMAGES_FOR_EXPORT
    if job.repays(least) and _graph_will_do(job, device) and info.config.favours_onnx:
        try:
            return _open_export(job._replace(device=device), model, info)
        except (FrcnnError, OSError) as error:
            notice(f"Staying with PyTorch: {error}")
    if not job.masks:
        model, info = without_masks(model, info)
    long_job = job.images is None or job.images >= IMAGES_FOR_CPU_LAYERS
    graphs = job.engine == "cuda-graphs"
    if half and device == "cpu":
        _tell_of_bfloat16(job)
    return TorchBackend(model, info, torch_device(device), long_job, graphs, half=half)


def _open_export(job: Job, model: "DetectionModel", info: ModelInfo) -> Backend:
    from frcnn_cli.exporting.onnx_file import export_onnx

    notice("Exporting this model as a graph, once; it takes about half a minute")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        export_onnx(model, info, graph := Path(folder, "model.onnx"))
        try:
            CachedGraph(job.files).store(graph, info.config)
        except OSError as error:
            notice(f"The graph cannot be kept for next time: {error}")
        return _open_graph(graph, job)


def _open_graph(graph: Path, job: Job) -> Backend:
    """With the mask branch if the job asks for masks, and otherwise without it."""
    if job.masks and branch_of(graph).exists():
        return _open_rewritten(write_joined, graph, job)
    backend = _load_graph(graph, job)
    if backend.info.config.masks and not job.masks:
        return _open_rewritten(write_apart, graph, job)
    return backend


def _open_rewritten(rewrite: Callable[[Path, Path], None], graph: Path, job: Job) -> Backend:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        rewrite(graph, rewritten := Path(folder, graph.name))
        return _load_graph(rewritten, job)


def _load_graph(graph: Path, job: Job) -> Backend:
    if (device := resolve_device(job.device)) == "mps":
        if job.device == "mps":
            raise UsageError("A graph cannot run on mps. Use --device cpu, or the .safetensors.")
        device = "cpu"
    if device == "cpu" and (backend := _in_openvino(graph, job)):
        return backend

    from frcnn_cli.inference.backends.onnx_backend import OnnxBackend

    if job.precision == "half":
        notice("--precision half has no effect: ONNX Runtime runs a graph as it was exported.")
    if job.device == "auto" and device != "cpu":
        with suppress(FrcnnError):
            return OnnxBackend(graph, device, job.images or 1)
        return _load_graph(graph, job._replace(device="cpu"))
    return OnnxBackend(graph, device, job.images or 1)


def _in_openvino(graph: Path, job: Job) -> Backend | None:
    """None where ONNX Runtime is the better choice, or the only one."""
    half, is_asked = job.is_half_on("cpu") and has_native_bfloat16(), job.engine == "openvino"
    pays = job.engine == "auto" and (half or job.repays(IMAGES_FOR_OPENVINO)) and has_openvino()
    if not (is_asked or pays):
        return None
    if not job.files.weights and (obstacle := openvino_obstacle(graph)):
        if is_asked:
            raise UsageError(f"{graph} needs --engine onnx, since {obstacle}.")
        return None
    try:
        backend = OpenVinoBackend(graph, job.images or 1, half)
    except FrcnnError as error:
        if is_asked:
            raise
        notice(f"Trying ONNX Runtime, since {error}")
        return None
    if half:
        _tell_of_bfloat16(job)
    elif job.precision == "half":
        notice("--precision half has no effect: this processor lacks bfloat16.")
    return backend


def _tell_of_bfloat16(job: Job) -> None:
    if job.precision == "auto":
        notice("Computing in bfloat16, for speed; --precision float32 gives a short job's scores.")
    elif not has_native_bfloat16():
        notice("This processor lacks bfloat16, so --precision half is emulated, and slow.")
