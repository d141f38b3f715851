"""What only a real card can show. `benchmarks/gpu` runs these.

`FRCNN_TEST_DEVICE=cpu` rehearses them, with the CPU driven as a GPU is.
"""

import os
from contextlib import contextmanager
from typing import get_args

import numpy as np
import pytest
import torch

from frcnn_cli import Detector
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.cuda_graphs import CAPTURE_AFTER
from frcnn_cli.inference.backends.onnx_backend import OnnxBackend
from frcnn_cli.inference.backends.torch_backend import TorchBackend
from frcnn_cli.models.config import Architecture
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.io.model_file import load_any
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.ops.nms import CUDA_NMS
from frcnn_cli.parallel import ordered_map
from frcnn_cli.training.objective import Objective
from tests.helpers import (
    ASTRONAUT,
    CAT,
    SHARED,
    TINY_BACKBONE,
    make_targets,
    needs_shared,
    pixels_of,
    random_boxes,
    tiny,
)
from tests.inference.recorded_graphs import stand_in_for_cuda_graphs
from tests.ops.test_nms_triton import check_kernel

DEVICE = os.environ.get("FRCNN_TEST_DEVICE", "cuda:0")
ON_CUDA = DEVICE != "cpu"
PHOTOS = [
    pixels_of(path, size)[None] for path in (CAT, ASTRONAUT) for size in ((500, 375), (900, 1200))
]

pytestmark = pytest.mark.skipif(ON_CUDA and not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def bundled():
    return load_any(locate(None))


@pytest.fixture(autouse=True)
def nms_stays_on_the_device():
    yield
    assert not CUDA_NMS.waits_for_host


def on_device(bundled, **options):
    return TorchBackend(*bundled, torch.device(DEVICE), batch_size=8, **options)


def assert_same_objects(found, wanted, pixels, score):
    """Objects near the threshold may fall either side of it."""
    sure = wanted[wanted.scores > 0.6]
    assert len(sure) and found.labels[: len(sure)] == sure.labels
    np.testing.assert_allclose(found.boxes[: len(sure)], sure.boxes, atol=pixels)
    np.testing.assert_allclose(found.scores[: len(sure)], sure.scores, atol=score)


@contextmanager
def waiting_is_an_error(strict):
    if ON_CUDA and strict:
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if ON_CUDA:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.skipif(not ON_CUDA, reason="test_nms_triton.py runs it in the interpreter")
def test_the_nms_kernel():
    check_kernel(DEVICE, lengths=(1, 37, 600, 2000, 12000))


@pytest.mark.parametrize("arch", get_args(Architecture))
def test_neither_predict_nor_losses_waits_for_the_device(arch):
    model = build(config := tiny(f"compact-{arch}"), 3).to(DEVICE)
    inputs = torch.randn(2, 3, 64, 96).to(DEVICE), torch.tensor([[96.0, 64]] * 2).to(DEVICE)
    proposals = random_boxes(2, 20, extent=48).to(DEVICE) if config.proposals else None
    targets = make_targets(random_boxes(2, 3, extent=48)).to(DEVICE)
    for strict in (False, True):  # The first pass compiles.
        with waiting_is_an_error(strict):
            with torch.no_grad():
                found = model.eval().predict(*inputs, proposals, torch.zeros(()))
            loss = sum(Objective(model).train()(*inputs, targets, proposals).values())
        loss.backward()
    assert found["counts"].all() and loss.isfinite()


def test_float32_finds_what_the_cpu_does(bundled):
    backend, plain = on_device(bundled), TorchBackend(*bundled, torch.device("cpu"))
    for photo in PHOTOS:
        assert compare(plain.run(photo), backend.run(photo)).share >= 0.95
    assert backend.runner


def test_half_precision_batches_find_what_the_cpu_does(bundled, capsys):
    backend = on_device(bundled, half=True)
    wanted = {path: Detector(device="cpu", precision="float32")(path) for path in (CAT, ASTRONAUT)}
    paths = [CAT, ASTRONAUT] * (100 if ON_CUDA else 2)
    for path, found in zip(paths, ordered_map(backend.detect, paths, backend.workers), strict=True):
        assert_same_objects(found, wanted[path], pixels=3, score=0.03)
    assert backend.runner and not capsys.readouterr().err


def test_graphs_replay_what_eager_mode_computes(bundled, monkeypatch):
    if not ON_CUDA:
        stand_in_for_cuda_graphs(monkeypatch)
    eager, graphed = (on_device(bundled, half=True, graphs=graphs) for graphs in (False, True))
    for photo in PHOTOS * (CAPTURE_AFTER + 1):
        assert compare(eager.run(photo), graphed.run(photo), slack=10).share >= 0.9
    assert len(graphed.runner.graphed.graphs) == 2


def test_an_overflow_falls_back_on_float32(capsys):
    model, info = load_any(locate(None))
    next(w for name, w in model.trunk.neck.named_parameters() if "bias" in name).data[0] = 1e6
    backend = on_device((model, info), half=True)
    assert np.isfinite(backend.run(PHOTOS[0])["boxes"]).all() and backend.runner
    assert "overflows float16" in capsys.readouterr().err


def test_lack_of_memory_shrinks_the_batch(bundled, capsys):
    backend, sizes = on_device(bundled), []

    def ask_for_too_much(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 1:
            torch.empty(1 << 50, dtype=torch.uint8, device=DEVICE)

    backend.model.trunk.register_forward_pre_hook(ask_for_too_much)
    found = list(ordered_map(backend.run, PHOTOS[:1] * 24, backend.workers))
    assert max(sizes) > 1 and all(each["counts"].all() for each in found) and backend.runner
    assert "going on in batches of 1." in capsys.readouterr().err


@needs_shared
def test_half_precision_keeps_the_score(frcnn):
    options = ("--dataset", SHARED / "voc2007-sample", "--engine", "torch", "--device", DEVICE)
    half, full = (
        frcnn("eval", *options, "--json", "--precision", precision).records[0]["map"]
        for precision in ("half", "float32")
    )
    assert half == pytest.approx(full, abs=0.01)  # Sixty images: one box moves it this much.


class TestExport:
    def test_the_bundled_graph_finds_what_it_does_on_the_cpu(self):
        self.check(locate(None).graph)

    def test_a_pyramid_s_graph_finds_what_it_does_on_the_cpu(self, frcnn, tmp_path):
        """It has what the bundled one lacks: RoiAlign, and a thousand proposals."""
        from benchmarks.seeded import seeded_detector

        model = seeded_detector("coco-resnet50", [CAT, ASTRONAUT])
        torch.save(model.state_dict(), checkpoint := tmp_path / "a.pth")
        size = ("--size", 800 if ON_CUDA else 160)
        outcome = frcnn("export", "--model", checkpoint, *size, "--out", "a.onnx")
        assert outcome.code == 0, outcome.err
        self.check(tmp_path / "a.onnx")

    def check(self, graph):
        ours, on_cpu = OnnxBackend(graph, DEVICE), OnnxBackend(graph)
        for photo in PHOTOS:
            agreement = compare(on_cpu.run(photo), ours.run(photo), slack=5)
            assert agreement.total and agreement.share >= 0.95


class TestTraining:
    def test_half_precision_learns(self, frcnn, shapes):
        options = ("--backbone", TINY_BACKBONE, "--no-pretrained", "--size", 96, "--batch", 4)
        options += ("--epochs", 30, "--workers", 2, "--precision", "half", "--device", DEVICE)
        outcome = frcnn("train", "--dataset", shapes, *options)
        assert outcome.code == 0 and "Going on with" not in outcome.err, outcome.err
        assert frcnn("eval", "--device", DEVICE, "--json").records[0]["map"] > 0.5
