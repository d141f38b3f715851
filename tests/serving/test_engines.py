import shutil
from pathlib import Path

import pytest

from frcnn_cli import Detector
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.serving import engines
from frcnn_cli.serving.graph_cache import CachedGraph
from tests.helpers import CAT


@pytest.fixture
def exports(monkeypatch):
    """A copy of the bundled weights, whose export is a copy of the bundled graph."""
    made = []

    def export(model, info, path):
        made.append(path)
        shutil.copy(locate(None).graph, path)

    monkeypatch.setattr("frcnn_cli.exporting.onnx_file.export_onnx", export)
    shutil.copy(locate(None).weights, "mine.safetensors")
    return made


def runtime(images):
    detector = Detector("mine.safetensors", device="cpu", expected_images=images)
    return detector.backend.description.split()[0]


def test_only_a_long_job_exports_and_then_short_ones_gain(exports):
    assert runtime(1) == "PyTorch" and not exports
    assert runtime(engines.IMAGES_FOR_EXPORT) == runtime(1) == "ONNX" and len(exports) == 1
    changed = bytearray(Path("mine.safetensors").read_bytes())
    changed[-1] ^= 1
    Path("mine.safetensors").write_bytes(changed)
    assert runtime(1) == "PyTorch"


def test_a_damaged_cached_graph_is_dropped(exports):
    runtime(engines.IMAGES_FOR_EXPORT)
    path = CachedGraph(locate("mine.safetensors")).find(even_if_slower=False)
    path.write_bytes(b"torn")
    assert runtime(1) == "PyTorch" and not path.exists()


def test_bench_times_each_stage(frcnn):
    graph, network = frcnn("bench", CAT, "--runs", 1, "--device", "cpu", "--json").records
    assert list(graph["stages_ms"]) == ["read the image", "network"]
    assert {"backbone", "RPN", "RoI pooling"} < network["stages_ms"].keys()
    assert min(network["stages_ms"].values()) > 0
