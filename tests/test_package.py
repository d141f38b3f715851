"""The project as it is shipped."""

import ast
import os
import subprocess
import sys
import zipfile
from importlib.util import resolve_name

import pytest

import frcnn_cli
from frcnn_cli.models.io.zoo import locate
from tests.helpers import CAT, ROOT

LAYERS = [
    "cli",
    "workflows",
    "training",
    "evaluation",
    "serving",
    "exporting",
    "inference",
    "models",
    "proposals",
    "ops",
    "output",
    "data",
]
PACKAGE = ROOT / "frcnn_cli"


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


def imports_in(source, package):
    """The full name of everything that a module of `package` imports, at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(name):
    """The rank of an import's folder. The top-level modules lie below all folders."""
    first = name.split(".")[1] if "." in name else ""
    first = frcnn_cli._HOMES.get(first, first).partition(".")[0]  # A public name has a home.
    return LAYERS.index(first) if first in LAYERS else len(LAYERS)


@pytest.mark.parametrize(
    "line",
    [
        "import frcnn_cli.training.trainer",
        "from frcnn_cli import training",
        "from frcnn_cli import Detector",
        "def f():\n from frcnn_cli.training.ema import ModelEma",
        "from ...training import ema",
        "from ... import training",
    ],
)
def test_every_form_of_import_is_seen(line):
    (name,) = imports_in(line, "frcnn_cli.models.heads")
    assert layer_of(name) < LAYERS.index("models")


def test_every_folder_has_its_place_among_the_layers():
    assert {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.glob("*/**/*.py")} == set(LAYERS)


def test_imports_point_down():
    upward = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        package = ".".join(path.parent.relative_to(ROOT).parts)
        for name in imports_in(path.read_text(encoding="utf-8"), package):
            if name.startswith("frcnn_cli.") and layer_of(name) < layer_of(package):
                upward.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not upward


def test_no_folder_hides_a_public_name():
    assert not set(LAYERS) & set(frcnn_cli.__all__)
