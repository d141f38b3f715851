"""The R-CNN family of object detectors. `Detector()(image)` gives `Detections`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frcnn_cli.detections import Detection, Detections
    from frcnn_cli.errors import FrcnnError
    from frcnn_cli.frames import FrameDetections
    from frcnn_cli.inference.counting import LineCounter
    from frcnn_cli.models.io.checkpoint_options import CheckpointHints
    from frcnn_cli.output.drawing import draw
    from frcnn_cli.proposals.search import selective_search
    from frcnn_cli.serving.detector import Detector
    from frcnn_cli.workflows.check_dataset import check_dataset
    from frcnn_cli.workflows.detect import detect
    from frcnn_cli.workflows.evaluate import evaluate
    from frcnn_cli.workflows.export import export
    from frcnn_cli.workflows.train import train

__version__ = "0.5.0"
__all__ = [
    "CheckpointHints",
    "Detection",
    "Detections",
    "Detector",
    "FrameDetections",
    "FrcnnError",
    "LineCounter",
    "check_dataset",
    "detect",
    "draw",
    "evaluate",
    "export",
    "selective_search",
    "train",
]

_HOMES = {
    "CheckpointHints": "models.io.checkpoint_options",
    "Detection": "detections",
    "Detections": "detections",
    "Detector": "serving.detector",
    "FrameDetections": "frames",
    "FrcnnError": "errors",
    "LineCounter": "inference.counting",
    "check_dataset": "workflows.check_dataset",
    "detect": "workflows.detect",
    "draw": "output.drawing",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "train": "workflows.train",
    "selective_search": "proposals.search",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `frcnn --help` waits for neither NumPy nor Pillow.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
