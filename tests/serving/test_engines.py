import shutil
from pathlib import Path

import numpy as np
import pytest

from frcnn_cli import Detector
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.io.zoo import ModelFiles, locate
from frcnn_cli.parallel import SORTED_AT_ONCE, sorted_map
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
    assert runtime(engines.IMAGES_FOR_EXPORT) != "PyTorch"
    assert runtime(1) == "ONNX" and len(exports) == 1
    changed = bytearray(Path("mine.safetensors").read_bytes())
    changed[-1] ^= 1
    Path("mine.safetensors").write_bytes(changed)
    assert runtime(1) == "PyTorch"


def test_a_damaged_cached_graph_is_dropped(exports):
    runtime(engines.IMAGES_FOR_EXPORT)
    path = CachedGraph(locate("mine.safetensors")).find(even_if_slower=False)
    path.write_bytes(b"torn")
    assert runtime(1) == "PyTorch" and not path.exists()


@pytest.mark.parametrize("engine", ["auto", "onnx"])
def test_a_cache_that_cannot_be_written_costs_only_the_next_export(exports, engine, capsys):
    Path(".cache").write_text("A file in its place refuses even root.")
    images = engines.IMAGES_FOR_EXPORT
    detector = Detector("mine.safetensors", device="cpu", engine=engine, expected_images=images)
    assert detector(CAT).labels == ["cat"] and "PyTorch" not in detector.backend.description
    assert "cannot be kept" in capsys.readouterr().err


def test_a_checkpoints_cached_graph_tells_what_was_assumed(capsys):
    Path("mine.pth").write_bytes(b"never read, since its graph is cached")
    CachedGraph(locate("mine.pth")).store(locate(None).graph, Detector().backend.info.config)
    backend = Detector("mine.pth", device="cpu", expected_images=500).backend
    assert "Assuming: --size 352,480" in capsys.readouterr().err and not backend.half


def test_without_openvino_every_job_still_runs(monkeypatch):
    monkeypatch.setattr(engines, "has_openvino", lambda: False)
    backend = Detector(device="cpu", expected_images=10_000).backend
    assert backend.description.startswith("ONNX Runtime") and not backend.half
    backend = Detector(device="cpu", precision="half", expected_images=1).backend
    assert backend.description.startswith("PyTorch") and backend.half
    with pytest.raises(FrcnnError, match="openvino package"):
        Detector(engine="openvino")


@pytest.mark.parametrize(
    ("name", "device", "images", "native", "half"),
    [
        ("a.safetensors", "cpu", 150, True, True),
        ("a.safetensors", "cpu", 149, True, False),
        ("a.safetensors", "cpu", None, True, False),
        ("a.safetensors", "cpu", 150, False, False),
        ("a.pth", "cpu", 150, True, False),
        ("a.pth", "cuda:0", 1, False, True),
    ],
)
def test_what_precision_auto_comes_to(name, device, images, native, half, monkeypatch):
    monkeypatch.setattr(engines, "has_native_bfloat16", lambda: native)
    job = engines.Job(ModelFiles(name, Path(name)), device, images, "auto", "auto")
    assert job.is_half_on(device) == half
    assert job._replace(precision="half").is_half_on(device)
    assert not job._replace(precision="float32").is_half_on(device)


def test_an_unknown_precision_is_refused():
    with pytest.raises(UsageError, match="--precision takes"):
        Detector(precision="int8")


@pytest.mark.parametrize("workers", [1, 3])
def test_work_sorted_by_shape_comes_back_in_order(workers):
    items, worked = np.random.default_rng(0).integers(0, 9, 300).tolist(), []

    def work(item):
        worked.append(item)
        return -item

    assert list(sorted_map(work, iter(items), workers, float)) == [-item for item in items]
    assert workers > 1 or worked[:SORTED_AT_ONCE] == sorted(items[:SORTED_AT_ONCE])


def test_bench_times_each_stage(frcnn):
    graph, network = frcnn("bench", CAT, "--runs", 1, "--device", "cpu", "--json").records
    assert list(graph["stages_ms"]) == ["read the image", "network"]
    assert {"backbone", "RPN", "RoI pooling"} < network["stages_ms"].keys()
    assert min(network["stages_ms"].values()) > 0
