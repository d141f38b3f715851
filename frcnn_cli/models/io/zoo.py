"""The named models, and the way from what follows `--model` to a file. Imports no torch."""

import os
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.checkpoint_options import (
    CHECKPOINT_SUFFIXES,
    DARKNET_SUFFIX,
    CheckpointHints,
)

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
    arch: str
    megabytes: int
    coco_ap: float
    norm_eps: float = 1e-5


PUBLISHED = {
    "coco-resnet50": Published(
        "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", "faster-rcnn", 160, 37.0, 0.0
    ),
    "coco-resnet50-v2": Published(
        "fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth", "faster-rcnn", 167, 46.7
    ),
    "coco-mobilenet": Published(
        "fasterrcnn_mobilenet_v3_large_fpn-fb6a3cc7.pth", "faster-rcnn", 74, 32.8
    ),
    "coco-mobilenet-320": Published(
        "fasterrcnn_mobilenet_v3_large_320_fpn-907ea3f9.pth", "faster-rcnn", 74, 22.8
    ),
    "coco-mask-rcnn": Published(
        "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth", "mask-rcnn", 170, 37.9, 0.0
    ),
    "coco-mask-rcnn-v2": Published(
        "maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth", "mask-rcnn", 177, 47.4
    ),
    "coco-retinanet": Published(
        "retinanet_resnet50_fpn_coco-eeacb38b.pth", "retinanet", 130, 36.4, 0.0
    ),
    "coco-retinanet-v2": Published(
        "retinanet_resnet50_fpn_v2_coco-5905b1c5.pth", "retinanet", 146, 41.5
    ),
    "coco-ssd300": Published("ssd300_vgg16_coco-b556d3b4.pth", "ssd", 136, 25.1),
    "coco-ssdlite": Published("ssdlite320_mobilenet_v3_large_coco-a79551df.pth", "ssd", 13, 21.3),
}


def published_as(path: Path) -> Published | None:
    return next((each for each in PUBLISHED.values() if each.file_name == path.name), None)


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
        """Whether it is torchvision's or Darknet's."""
        return self.file.suffix.lower() in CHECKPOINT_SUFFIXES

    @property
    def is_darknet(self) -> bool:
        return self.file.suffix.lower() == DARKNET_SUFFIX


def locate(
    model: str | os.PathLike[str] | None, hints: CheckpointHints | None = None
) -> ModelFiles:
    files = _locate(BUNDLED if model is None else model)
    if files.is_darknet:
        from frcnn_cli.models.io.darknet_files import completed_hints

        return files._replace(hints=completed_hints(files.file, hints or CheckpointHints()))
    if hints is None or hints == CheckpointHints():
        return files
    if not files.is_checkpoint:
        raise UsageError(
            f"{files.name} stores its own classes and settings; "
            "those options are for torchvision and Darknet files."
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
    if path.suffix.lower() == ".cfg":
        raise UsageError(f"{path} holds no weights. Give the .weights file, and this as --cfg.")
    raise UsageError(f"{path} is not a .safetensors, .onnx, .pth or .weights model.")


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
    arch: str


def list_models() -> list[Listed]:
    megabytes = round(locate(None).file.stat().st_size / 2**20)
    facts = "VOC", 20, megabytes, BUNDLED_MAP, "voc07", "Apache-2.0"
    listed = [Listed(BUNDLED, *facts, "bundled", "mask-rcnn")]
    for name, each in PUBLISHED.items():
        state = "cached" if (checkpoint_folder() / each.file_name).exists() else "remote"
        facts = "COCO", 80, each.megabytes, each.coco_ap, "coco-ap", "BSD-3"
        listed.append(Listed(name, *facts, state, each.arch))
    return listed
