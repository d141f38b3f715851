"""The GPU engine, driven on the CPU."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import get_args
from unittest import mock

import numpy as np
import pytest
import torch

from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.batching import Batcher
from frcnn_cli.inference.backends.cuda_graphs import CAPTURE_AFTER
from frcnn_cli.inference.backends.device_runner import device_thread
from frcnn_cli.inference.backends.torch_backend import ProposalBackend, TorchBackend
from frcnn_cli.models.config import Architecture
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.model_file import load_any
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.ops.nms import CUDA_NMS
from frcnn_cli.parallel import ordered_map
from tests.helpers import ASTRONAUT, CAT, TINY, pixels_of, random_boxes, tiny
from tests.inference.recorded_graphs import RecordedGraph, stand_in_for_cuda_graphs

CPU = torch.device("cpu")
PHOTO = pixels_of(CAT, (128, 96))[None]


def batcher_of(serve, most=4):
    return Batcher(serve, most, ThreadPoolExecutor(1))


def backend_of(model, kind=TorchBackend, **options):
    return kind(model, ModelInfo(model.config, ("a", "b", "c")), CPU, **options)


def test_callers_get_their_own_answers_from_batches_of_one_key():
    batches = []

    def serve(items):
        batches.append(items)
        time.sleep(0.005)
        return [-item for item in items]

    batcher = batcher_of(serve)
    answers = ordered_map(lambda item: batcher(item % 2, item), range(100), workers=16)
    assert list(answers) == [-item for item in range(100)]
    assert max(map(len, batches)) == 4
    assert all(len({item % 2 for item in batch}) == 1 for batch in batches)


def test_a_failure_reaches_every_caller():
    batcher = batcher_of(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda item: batcher(0, item), range(20), workers=8))


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("MPS backend out of memory (MPS allocated: 17 GB)"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate(handle)"),
    ],
)
def test_lack_of_memory_shrinks_the_batch(error, capsys):
    room = 2

    def serve(items):
        time.sleep(0.005)
        if len(items) > room:
            raise error
        return items

    batcher = batcher_of(serve, most=8)
    answers = ordered_map(lambda item: batcher(0, item), range(60), workers=24)
    assert list(answers) == list(range(60)) and batcher.most == 2
    assert capsys.readouterr().err.endswith("Out of memory: going on in batches of 2.\n")
    room = 0
    with pytest.raises(type(error)):
        batcher(0, 0)


def test_a_result_does_not_depend_on_its_batch():
    model, info = load_any(locate(None))
    batched, plain = TorchBackend(model, info, CPU, batch_size=4), TorchBackend(model, info, CPU)
    # The first two sizes pad to one shape.
    sizes = [(400, 300), (390, 300), (200, 300)]
    images = [pixels_of(path, size)[None] for path in (CAT, ASTRONAUT) for size in sizes]
    images.append(np.concatenate(images[::3]))
    together = list(ordered_map(batched.run, images, workers=7))
    for image, outputs in zip(images, together, strict=True):
        assert compare(plain.run(image), outputs).share == 1 and outputs["counts"].all()
    assert batched.runner


def test_proposals_go_with_their_image():
    model = build(tiny("compact-fast-rcnn"), 3)
    batched, plain = backend_of(model, batch_size=4), backend_of(model)
    proposals = [random_boxes(1, count, extent=60).numpy() for count in (5, 5, 7, 5, 7, 5)]
    together = ordered_map(lambda boxes: batched.run(PHOTO, boxes), proposals, workers=6)
    for boxes, outputs in zip(proposals, together, strict=True):
        assert compare(plain.run(PHOTO, boxes), outputs).share == 1 and outputs["counts"].all()
    assert batched.runner


def test_one_thread_runs_every_batch_of_every_validation():
    model, threads = build(TINY, 3), set()
    for part in (model.preprocess, model.trunk):
        part.register_forward_hook(lambda *_: threads.add(threading.current_thread()))
    for _ in range(2):
        backend = backend_of(model, batch_size=2)
        list(ordered_map(backend.run, [PHOTO] * 8, backend.workers))
    assert [thread.is_alive() for thread in threads] == [True]
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("kind", "layer"),
    [
        (TorchBackend, "trunk.backbone"),
        (TorchBackend, "trunk.neck"),
        (TorchBackend, "proposer.hidden"),
        (TorchBackend, "roi_heads.box_head.hidden"),
        (ProposalBackend, "proposer.deltas"),
    ],
)
def test_an_overflow_falls_back_on_float32(kind, layer, capsys):
    model = build(TINY, 3).eval()
    sound = backend_of(model, kind, batch_size=2, half=True)
    assert sound.run(PHOTO)["counts"].all() and not capsys.readouterr().err
    assert next(sound.model.parameters()).dtype == torch.float16

    biases = [w for name, w in model.get_submodule(layer).named_parameters() if "bias" in name]
    biases[-1].data[0] = 1e5
    backend = backend_of(model, kind, batch_size=2, half=True)
    wanted = backend_of(model, kind).run(PHOTO)
    for outputs in ordered_map(backend.run, [PHOTO] * 4, workers=4):
        np.testing.assert_allclose(outputs["scores"], wanted["scores"], atol=1e-3)
    assert capsys.readouterr().err == "This model overflows float16; going on in float32.\n"
    assert backend.runner and next(backend.model.parameters()).dtype == torch.float32


@pytest.mark.parametrize("arch", get_args(Architecture))
def test_every_method_reports_nan_and_gathers_nothing_out_of_range(arch):
    """On CUDA, an index out of range would leave the device unusable."""
    model = build(config := tiny(f"compact-{arch}"), 3)
    next(model.backbone.parameters()).data.fill_(torch.nan)
    proposals = random_boxes(1, 4, extent=60).numpy() if config.proposals else None
    backend = backend_of(model, batch_size=1, half=True)
    with pytest.raises(OverflowError):
        backend.runner(PHOTO, proposals)


def test_a_kernel_that_fails_in_mid_job_moves_the_job_to_the_cpu(capsys):
    backend = backend_of(build(TINY, 3), batch_size=2)
    wanted = backend.run(PHOTO)
    missing = NotImplementedError("aten::foo is not implemented for the MPS device.\nAdvice")
    backend.model.trunk.register_forward_hook(mock.Mock(side_effect=missing))
    for outputs in ordered_map(backend.run, [PHOTO] * 4, workers=4):
        np.testing.assert_allclose(outputs["scores"], wanted["scores"], atol=1e-5)
    assert capsys.readouterr().err == (
        "Going on with the CPU, since cpu failed: "
        "aten::foo is not implemented for the MPS device.\n"
    )


def test_a_replayed_graph_sees_each_new_image(monkeypatch):
    stand_in_for_cuda_graphs(monkeypatch)
    model = build(TINY, 3)
    eager, graphed = (backend_of(model, batch_size=1, graphs=graphs) for graphs in (False, True))
    # They pad to one shape.
    photos = [PHOTO, pixels_of(ASTRONAUT, (250, 192))[None]] * CAPTURE_AFTER
    for photo, outputs in zip(photos, list(map(graphed.run, photos)), strict=True):
        np.testing.assert_equal(outputs, eager.run(photo))
    assert len(graphed.runner.graphed.graphs) == 1


@pytest.mark.parametrize(
    ("failing", "cause"),
    [("nms", "an NMS that runs on the CPU"), ("graph", "no capture"), ("replay", "out of memory")],
)
def test_a_failed_graph_leaves_the_job_to_eager_mode(failing, cause, monkeypatch, capsys):
    stand_in_for_cuda_graphs(monkeypatch)
    monkeypatch.setattr(CUDA_NMS, "waits_for_host", failing == "nms")
    if failing == "graph":
        monkeypatch.setattr(torch.cuda, "graph", mock.Mock(side_effect=RuntimeError("no capture")))
    full = torch.OutOfMemoryError("CUDA out of memory")
    monkeypatch.setattr(RecordedGraph, "replay", mock.Mock(side_effect=full))
    backend = backend_of(build(TINY, 3), batch_size=1, graphs=True)
    first, *later = (backend.run(PHOTO) for _ in range(CAPTURE_AFTER + 3))
    assert all(np.array_equal(first["boxes"], each["boxes"]) for each in later)
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("Going on without CUDA graphs") and cause in said and backend.runner


def test_a_dropped_back_end_frees_its_weights_with_no_garbage_collection(request):
    gc.disable()
    request.addfinalizer(gc.enable)
    backend = backend_of(build(TINY, 3), batch_size=2, half=True)
    backend.run(PHOTO)
    weights = [weakref.ref(each) for each in backend.model.parameters()]
    del backend
    device_thread(CPU).submit(int).result()  # It has let go of the last batch.
    assert weights and not any(each() is not None for each in weights)


def test_half_on_the_cpu_is_bfloat16():
    model, info = load_any(locate(None))
    half, full = (TorchBackend(model, info, CPU, half=half) for half in (True, False))
    assert {each.dtype for each in half.model.parameters()} == {torch.bfloat16}
    ours, wanted = half.detect(CAT)[0], full.detect(CAT)[0]
    assert ours.labels == wanted.labels == ["cat"]
    np.testing.assert_allclose(ours.boxes, wanted.boxes, atol=5)
    np.testing.assert_allclose(ours.scores, wanted.scores, atol=0.03)
