"""What only a real card can show. `benchmarks/gpu` runs these."""

import numpy as np
import pytest
import torch

from frcnn_cli import Detector
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.cuda_graphs import CAPTURE_AFTER
from frcnn_cli.models.detectors.faster_rcnn import FasterRCNN
from frcnn_cli.models.losses import mean_losses
from frcnn_cli.ops.nms import nms_kernel
from tests.helpers import (
    ASTRONAUT,
    CAT,
    SHARED,
    TINY,
    TINY_BACKBONE,
    make_targets,
    needs_shared,
    pixels_of,
    random_boxes,
)
from tests.ops.test_nms_triton import check_kernel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_the_nms_kernel():
    check_kernel("cuda")


def test_neither_predict_nor_losses_waits_for_the_device():
    model = FasterRCNN(TINY, 3).cuda()
    inputs = torch.randn(2, 3, 64, 96).cuda(), torch.tensor([[96.0, 64]] * 2).cuda()
    targets = make_targets(random_boxes(2, 3, extent=48)).to("cuda")
    try:
        for mode in ("default", "error"):  # The first pass compiles.
            torch.cuda.set_sync_debug_mode(mode)
            with nms_kernel("triton"):
                found = model.eval().predict(*inputs)
                losses = mean_losses(model.train().losses(*inputs, targets))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert found["counts"].all() and sum(losses.values()).isfinite()


def test_graphs_replay_what_eager_mode_computes():
    eager, graphed = (Detector(device="cuda", engine=e).backend for e in ("torch", "cuda-graphs"))
    for path in (CAT, ASTRONAUT) * CAPTURE_AFTER:
        images = pixels_of(path, (500, 375))[None]
        assert compare(eager.run(images), graphed.run(images), slack=10).share >= 0.9
    assert graphed._predict._graphs


def test_a_stream_finds_what_the_cpu_does():
    photos = [CAT, ASTRONAUT] * 20
    streams = (Detector(device=device).stream(photos) for device in ("cuda", "cpu"))
    for on_gpu, on_cpu in zip(*streams, strict=True):
        assert on_gpu.labels == on_cpu.labels
        np.testing.assert_allclose(on_gpu.boxes, on_cpu.boxes, atol=3)


@needs_shared
def test_half_precision_keeps_the_score(frcnn):
    options = ("--dataset", SHARED / "voc2007-sample", "--json", "--device")
    half, full = (frcnn("eval", *options, device).records[0]["map"] for device in ("cuda", "cpu"))
    assert half == pytest.approx(full, abs=0.01)  # Sixty images: one box moves it this much.


def test_mixed_precision_training_learns(frcnn, shapes):
    options = ("--backbone", TINY_BACKBONE, "--no-pretrained", "--size", 96, "--batch", 4)
    assert frcnn("train", "--dataset", shapes, *options, "--device", "cuda").code == 0
    assert frcnn("eval", "--json").records[0]["map"] > 0.5
