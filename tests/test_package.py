"""The project as it is shipped."""

import ast
import os
import subprocess
import sys
import zipfile

import pytest

from frcnn_cli.models.io.zoo import locate
from tests.helpers import CAT, ROOT

LAYERS = [
    "cli",
    "workflows",
    "training",
    "evaluation",
    "inference",
    "models",
    "proposals",
    "ops",
    "output",
    "data",
]


def python(*words, **environment):
    command, env = [sys.executable, *map(str, words)], os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, check=True, env=env).stdout


def test_the_examples_agree(tmp_path):
    through_api = python(ROOT / "examples/detect_photo.py", CAT, "out.jpg")
    assert through_api.startswith("cat") and (tmp_path / "out.jpg").exists()
    assert python(ROOT / "examples/run_onnx.py", locate(None).graph, CAT) == through_api


def test_the_wheel_carries_its_model(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    where = "from frcnn_cli.models.io.zoo import WEIGHTS; print(WEIGHTS)"
    assert python("-c", where, PYTHONPATH=str(tmp_path / "site")).startswith(str(tmp_path))
    assert "1 cat" in python("-m", "frcnn_cli", "detect", CAT, PYTHONPATH=str(tmp_path / "site"))


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_down(layer):
    above = tuple(f"frcnn_cli.{name}" for name in LAYERS[: LAYERS.index(layer)])
    for path in (ROOT / "frcnn_cli" / layer).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.module.startswith(above), f"{path.name} imports {node.module}"
