"""The dense detectors through the commands."""

from pathlib import Path

import numpy as np
import pytest

from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.onnx_backend import OnnxBackend
from frcnn_cli.models.io.model_file import load_model
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.serving.engines import open_backend
from tests.cli.test_family import score, train
from tests.helpers import pixels_of
from tests.runtimes import HAS_OPENVINO, assert_portable


@pytest.mark.parametrize("arch", ["retinanet", "ssd", "yolov1", "yolov2", "yolov3"])
def test_a_method_learns_and_gives_the_same_on_every_engine(frcnn, shapes, arch):
    run = train(frcnn, shapes, f"--arch {arch}", 16)
    assert (in_torch := score(frcnn, shapes)) > 0.7
    assert frcnn("export", "--model", run, "--out", "m.onnx").code == 0
    assert score(frcnn, shapes, model="m.onnx") == pytest.approx(in_torch, abs=0.02)
    assert_portable("m.onnx", pixels_of(shapes / "0.png", (384, 288))[None])
    batch = np.stack([pixels_of(shapes / f"{number}.png", (150, 170)) for number in range(3)])
    with_cpu_layers = open_backend(locate(run), "cpu", None, "torch", "float32")
    agreement = compare(with_cpu_layers.run(batch), OnnxBackend(Path("m.onnx")).run(batch))
    assert agreement.total >= 3 and agreement.share >= 0.95
    if HAS_OPENVINO:
        halved = score(frcnn, shapes, "--engine", "openvino", "--precision", "half", model="m.onnx")
        assert halved == pytest.approx(in_torch, abs=0.1)


def test_what_needs_two_stages_is_refused_and_the_rest_works(frcnn, shapes):
    run, image = train(frcnn, shapes, "--arch retinanet --anchor-ratios 1,2", 1), shapes / "0.png"
    assert load_model(run / "best.safetensors")[1].config.anchors.ratios == (1, 2)
    for command, cause in (
        (("eval", "--dataset", shapes, "--metric", "recall"), "dense detector"),
        (("eval", "--dataset", shapes, "--proposals", "selective-search"), "dense detector"),
        (("eval", "--dataset", shapes, "--no-box-regression"), "dense detector"),
        (("detect", image, "--proposal-count", 5), "dense detector"),
        (("detect", image, "--svd"), "no fully connected"),
        (("detect", image, "--masks"), "no mask head"),
    ):
        outcome = frcnn(*command, "--model", run)
        assert outcome.code == 2 and cause in " ".join(outcome.err.split()), outcome.err
    assert frcnn("detect", image, "--model", run, "--tile").code == 0
    assert "dense head" in frcnn("bench", image, "--model", run, "--engine", "torch").out


@pytest.mark.parametrize(
    "options",
    [
        "--arch ssd --schedule alternating",
        "--arch ssd --schedule non-approximate",
        "--arch yolov3 --anchor-sizes 8,16,32",
        "--arch yolov2 --proposal-count 5",
        "--arch yolov1 --scales 480,576",
        "--arch retinanet --backbone alexnet",
        "--arch retinanet --lambda 1",
        "--preset ssd-vgg16 --size 128",
        "--init voc-compact --arch yolov3",
    ],
)
def test_options_that_do_not_fit_exit_with_2(frcnn, shapes, options, tmp_path):
    assert frcnn("train", "--dataset", shapes, *options.split()).code == 2
    assert not list(tmp_path.glob("runs/*"))
