"""The named models, and the way from what follows `--model` to a file. Imports no torch."""

import os
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.config import FasterRCNNConfig, presets
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.checkpoint_options import CHECKPOINT_SUFFIXES, CheckpointHints

BUNDLED = "voc-compact"
BUNDLED_MAP = 75.8
"""As on its card, `weights/README.md`."""
BEST_WEIGHTS = "best.safetensors"
TORCHVISION_HOST = "https://download.pytorch.org/models"

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the folder inside the package; a checkout has it beside.
WEIGHTS = next(p / "weights" for p in (_PACKAGE, _PACKAGE.parent) if (p / "weights").is_dir())


class Published(NamedTuple):
    """One of torchvision's COCO checkpoints."""

    file_name: str
    config: FasterRCNNConfig
    norm_eps: float
    megabytes: int
    coco_ap: float


PUBLISHED = {
    "coco-resnet50": Published(
        "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", presets.TORCHVISION_RESNET, 0.0, 160, 37.0
    ),
    "coco-resnet50-v2": Published(
        "fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth",
        presets.TORCHVISION_RESNET_V2, 1e-5, 167, 46.7,
    ),
    "coco-mobilenet": Published(
        "fasterrcnn_mobilenet_v3_large_fpn-fb6a3cc7.pth",
        presets.TORCHVISION_MOBILENET, 1e-5, 74, 32.8,
    ),
    "coco-mobilenet-320": Published(
        "fasterrcnn_mobilenet_v3_large_320_fpn-907ea3f9.pth",
        presets.TORCHVISION_MOBILENET_320, 1e-5, 74, 22.8,
    ),
}  # fmt: skip


class ModelFiles(NamedTuple):
    name: str
    weights: Path | None
    graph: Path | None = None
    hints: CheckpointHints = CheckpointHints()
    overrides: Overrides = Overrides()

    def with_weights(self) -> "ModelFiles":
        if not self.weights:
            raise UsageError(
                f"{self.name} is an ONNX graph; this needs the weights that it came from."
            )
        return self

    def overridden(self, overrides: Overrides) -> "ModelFiles":
        if overrides == Overrides():
            return self
        return self.with_weights()._replace(graph=None, overrides=overrides)

    @property
    def file(self) -> Path:
        file = self.weights or self.graph
        assert file
        return file

    @property
    def is_checkpoint(self) -> bool:
        return self.file.suffix.lower() in CHECKPOINT_SUFFIXES


def locate(
    model: str | os.PathLike[str] | None, hints: CheckpointHints | None = None
) -> ModelFiles:
    files = _locate(BUNDLED if model is None else model)
    if hints is None or hints == CheckpointHints():
        return files
    if not files.is_checkpoint:
        raise UsageError(
            f"{files.name} stores its own classes and settings; "
            "those options are for torchvision checkpoints."
        )
    return files._replace(hints=hints)


def _locate(model: str | os.PathLike[str]) -> ModelFiles:
    name, path = os.fspath(model), Path(model).expanduser()
    if model == BUNDLED:
        return ModelFiles(name, WEIGHTS / f"{name}.safetensors", WEIGHTS / f"{name}.onnx")
    if model in PUBLISHED:
        return ModelFiles(name, download_checkpoint(PUBLISHED[name].file_name))
    if path.is_dir():
        if not (path / BEST_WEIGHTS).is_file():
            raise FrcnnError(f"{path} has no {BEST_WEIGHTS}: it is no run, or has saved none yet.")
        return ModelFiles(name, path / BEST_WEIGHTS)
    if not path.exists():
        raise UsageError(f"'{name}' is no file, no run folder and no name from `frcnn models`.")
    if path.suffix.lower() == ".onnx":
        return ModelFiles(name, None, path)
    if path.suffix.lower() in (".safetensors", *CHECKPOINT_SUFFIXES):
        return ModelFiles(name, path)
    raise UsageError(f"{path} is not a .safetensors, .onnx or .pth model.")


def absolute(model: str) -> str:
    """What finds the same model from any folder."""
    return model if model in (BUNDLED, *PUBLISHED) else str(Path(model).expanduser().resolve())


def checkpoint_folder() -> Path:
    """Where torchvision itself keeps its downloads, so that neither of us fetches one twice."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return Path(os.environ.get("TORCH_HOME", f"{cache}/torch")).expanduser() / "hub/checkpoints"


def download_checkpoint(file_name: str) -> Path:
    from frcnn_cli.data.download import Remote, fetch

    digest = Path(file_name).stem.rpartition("-")[2]
    return fetch(Remote(f"{TORCHVISION_HOST}/{file_name}", "sha256", digest), checkpoint_folder())


class Listed(NamedTuple):
    name: str
    dataset: str
    classes: int
    megabytes: int
    ap: float
    metric: str
    licence: str
    state: str


def list_models() -> list[Listed]:
    megabytes = round(locate(None).file.stat().st_size / 2**20)
    listed = [Listed(BUNDLED, "VOC", 20, megabytes, BUNDLED_MAP, "voc07", "Apache-2.0", "bundled")]
    for name, each in PUBLISHED.items():
        state = "cached" if (checkpoint_folder() / each.file_name).exists() else "remote"
        listed.append(
            Listed(name, "COCO", 80, each.megabytes, each.coco_ap, "coco-ap", "BSD-3", state)
        )
    return listed
