import json
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch

from frcnn_cli import Detector
from frcnn_cli.errors import UsageError
from frcnn_cli.exporting.onnx_file import export_onnx
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.svm.region_features import RegionFeatures
from tests.helpers import CAT, TINY_TRAINING, pixels_of, tiny
from tests.runtimes import assert_portable


def train(frcnn, shapes, options, epochs=8):
    length = () if "--minutes" in options else ("--epochs", epochs)
    outcome = frcnn(
        "train", "--dataset", shapes, "--out", "run", *length, *TINY_TRAINING, *options.split()
    )
    assert outcome.code == 0, outcome.err
    return Path("run")


def score(frcnn, shapes, *options, model="run"):
    outcome = frcnn(
        "eval",
        "--model",
        model,
        "--dataset",
        shapes,
        "--split",
        "all",
        "--limit",
        12,
        "--json",
        *options,
    )
    assert outcome.code == 0, outcome.err
    return outcome.records[0]["map"]


@pytest.mark.parametrize("arch", ["rcnn", "sppnet", "fast-rcnn"])
def test_methods_with_outside_proposals_learn_detect_and_export(frcnn, shapes, arch):
    train(frcnn, shapes, f"--arch {arch}", 14 if arch == "fast-rcnn" else 8)  # It has no SVMs.
    assert (in_torch := score(frcnn, shapes)) > 0.7
    least = 0 if arch == "fast-rcnn" else 0.5  # Its softmax is still unsure; SVMs are calibrated.
    (record,) = frcnn(
        "detect", shapes / "0.png", "--model", "run", "--score", least, "--json"
    ).records
    assert record["detections"][0]["label"] == "red"
    assert frcnn("export", "--onnx", "--model", "run", "--out", "m.onnx").code == 0
    assert [value.name for value in onnx.load("m.onnx").graph.input] == ["images", "proposals"]
    assert score(frcnn, shapes, model="m.onnx") == pytest.approx(in_torch, abs=0.02)
    boxes = 3 * np.array([[[0, 0, 128, 96], record["detections"][0]["box"]]], np.float32)
    assert_portable("m.onnx", pixels_of(shapes / "0.png", (384, 288))[None], boxes)
    for model in ("run", "m.onnx"):
        assert len(Detector(model, score=0)(shapes / "0.png", proposals=[])) == 0


@pytest.mark.parametrize("preset", ["compact-rfcn", "compact-one-stage"])
def test_the_other_methods_export(preset, tmp_path):
    model = build(tiny(preset), 2).eval()
    for name, weight in model.named_parameters():
        if name.endswith(("logits.weight", "objectness.weight")):
            weight.data *= 300  # Scores that are not all ties.
    agreement = export_onnx(model, ModelInfo(model.config, ("a", "b")), tmp_path / "m.onnx")
    assert agreement.total > 20 and agreement.share >= 0.9
    assert_portable("m.onnx", pixels_of(CAT, (400, 300))[None])


def test_training_on_a_file_of_proposals_with_no_box_regression(frcnn, shapes, tmp_path):
    found = frcnn("selective-search", shapes, "--mode", "single", "--no-images", "--json").out
    (tmp_path / "listed.jsonl").write_text(found)
    run = train(frcnn, shapes, "--arch fast-rcnn --proposals listed.jsonl --no-box-regression", 1)
    assert not list(tmp_path.glob(".cache/frcnn/proposals/*"))
    assert '"box"' not in (run / "metrics.jsonl").read_text()
    given = [[5, 6, 50, 60]]
    np.testing.assert_allclose(Detector(run, score=0)(CAT, given).boxes, given * 2, atol=1e-3)


def test_steps_3_and_4_leave_the_one_trunk_unchanged_even_across_a_resume(
    frcnn, shapes, monkeypatch
):
    real = OptimiserStep.step

    def stop_in_step_4(learner, *arguments):
        if Path("run/step-3.safetensors").exists():
            raise KeyboardInterrupt
        return real(learner, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(OptimiserStep, "step", stop_in_step_4)
        options = ("--out", "run", "--epochs", 3, "--schedule", "alternating", *TINY_TRAINING)
        assert frcnn("train", "--dataset", shapes, *options).code != 0
    assert frcnn("train", "--resume", "run", "--device", "cpu").code == 0
    names = ("step-1", "step-2", "step-3", "best")
    steps = [safetensors.torch.load_file(f"run/{name}.safetensors") for name in names]

    def changed(before, after):
        return {key.split(".")[0] for key in after if not torch.equal(before[key], after[key])}

    assert changed(*steps[:2]) == {"trunk", "roi_heads"}
    assert changed(*steps[1:3]) == {"proposer"} and changed(*steps[2:]) == {"roi_heads"}
    assert {key.split(".")[0] for key in steps[1].keys() - steps[3].keys()} == {"proposer_trunk"}


def test_the_stages_share_out_the_minutes(frcnn, shapes, monkeypatch):
    clock, calls = [0.0], []

    def slow(real):
        def call(*arguments):
            clock[0] += 3
            calls.append(real.__name__)
            return real(*arguments)

        return call

    monkeypatch.setattr(OptimiserStep, "step", slow(OptimiserStep.step))
    monkeypatch.setattr(RegionFeatures, "of", slow(RegionFeatures.of))
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    run = train(frcnn, shapes, "--arch sppnet --minutes 3")
    assert 140 < clock[0] <= 180 and 25 <= calls.count("step") <= 30
    assert json.loads((run / "result.json").read_text())["validation_map"] > 0


def test_zf_says_that_it_starts_from_scratch(frcnn, shapes):
    outcome = frcnn("train", "--dataset", shapes, "--backbone", "zf", "--size", 64, "--epochs", 1)
    assert outcome.code == 0 and "from scratch" in outcome.err


def test_test_time_changes_reach_the_model(frcnn, trained, shapes):
    def recall(*options):
        return score(frcnn, shapes, "--metric", "recall", *options, model=trained)

    assert recall("--proposal-count", 5) > recall("--proposal-count", 5, "--no-rpn-scores")
    whole = score(frcnn, shapes, model=trained)
    assert score(frcnn, shapes, "--svd-ranks", "512,512", model=trained) == pytest.approx(
        whole, abs=0.01
    )
    assert score(frcnn, shapes, "--svd-ranks", "1,1", model=trained) < whole
    assert score(frcnn, shapes, "--proposals", "selective-search", model=trained) > 0.5


def test_svd_applies_to_the_bundled_model_and_not_to_its_ready_graph(frcnn):
    plain, cut = (frcnn("detect", CAT, "--json", *svd).records[0] for svd in ([], ["--svd"]))
    assert cut["detections"][0]["label"] == "cat" and cut["detections"] != plain["detections"]
    with pytest.raises(UsageError, match="take proposals"):
        Detector()(CAT, [[0, 0, 9, 9]])


@pytest.mark.parametrize(
    "options",
    [
        "--arch rcnn --preset fpn",
        "--arch rcnn --schedule alternating",
        "--arch rfcn --schedule non-approximate",
        "--arch fast-rcnn --lambda 1",
        "--arch fast-rcnn --proposals nowhere",
        "--arch one-stage --proposal-count 5",
        "--anchor-sizes 128",
        "--anchor-ratios 1,,2",
        "--scales 480,576",
        "--init voc-compact --arch sppnet",
        "--init voc-compact --preset fpn",
        "--preset distilled --schedule alternating",
    ],
)
def test_options_that_do_not_fit_the_method_exit_with_2(frcnn, shapes, options, tmp_path):
    assert frcnn("train", "--dataset", shapes, *options.split()).code == 2
    assert not list(tmp_path.glob("runs/*"))
