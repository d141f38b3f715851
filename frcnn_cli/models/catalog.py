"""From what the user typed after `--model` to a file. Imports no torch."""

import os
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.errors import FrcnnError, UsageError

BUNDLED = "voc-compact"
BEST_WEIGHTS = "best.safetensors"

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout has it beside.
WEIGHTS = next(p / "weights" for p in (_PACKAGE, _PACKAGE.parent) if (p / "weights").is_dir())


class ModelFiles(NamedTuple):
    name: str
    weights: Path | None
    graph: Path | None

    @property
    def file(self) -> Path:
        file = self.weights or self.graph
        assert file
        return file


def locate(model: str | os.PathLike[str] | None) -> ModelFiles:
    if model is None or model == BUNDLED:
        return ModelFiles(BUNDLED, WEIGHTS / f"{BUNDLED}.safetensors", WEIGHTS / f"{BUNDLED}.onnx")
    name, path = os.fspath(model), Path(model).expanduser()
    if path.is_dir():
        if not (path / BEST_WEIGHTS).is_file():
            raise FrcnnError(f"{path} has no {BEST_WEIGHTS}: it is no run, or has saved none yet.")
        return ModelFiles(name, path / BEST_WEIGHTS, None)
    if not path.exists():
        raise UsageError(f"'{name}' is neither a file, a run folder nor the model {BUNDLED}.")
    if path.suffix.lower() == ".onnx":
        return ModelFiles(name, None, path)
    if path.suffix.lower() == ".safetensors":
        return ModelFiles(name, path, None)
    raise UsageError(f"{path} is not a .safetensors or .onnx model.")
