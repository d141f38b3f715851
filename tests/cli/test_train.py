import errno
import json
import time

import pytest
import safetensors.torch
import torch

from frcnn_cli.training.optimiser import OptimiserStep
from tests.helpers import TINY_TRAINING


def train(frcnn, shapes, *options):
    return frcnn("train", "--dataset", shapes, "--out", "run", *TINY_TRAINING, *options)


def fail_at_step(monkeypatch, failing_step, failure):
    real = OptimiserStep.step

    def step(self, batch, number, progress):
        if number == failing_step:
            failure(self)
        return real(self, batch, number, progress)

    monkeypatch.setattr(OptimiserStep, "step", step)


def interrupt(_):
    raise KeyboardInterrupt


def test_a_run_learns_and_leaves_its_files(trained, shapes):
    assert {path.name for path in trained.glob("[!.]*")} == {
        "config.json", "train.yaml", "metrics.jsonl", "result.json", "checkpoint.pt",
        "best.safetensors", "last.safetensors", "tensorboard", "losses.png", "validation.png",
    }  # fmt: skip
    assert json.loads((trained / "result.json").read_text())["validation_map"] > 0.5
    assert str(shapes).encode() not in (trained / "best.safetensors").read_bytes()


def test_eval_takes_the_newest_run_and_its_held_out_images(frcnn, trained, monkeypatch):
    monkeypatch.chdir(trained.parents[1])
    outcome = frcnn("eval", "--json", "--device", "cpu")
    assert outcome.err.startswith("Model: runs/train-1") and "held-out: 6 images" in outcome.err
    wanted = json.loads((trained / "result.json").read_text())["validation_map"]
    assert outcome.records[0]["map"] == pytest.approx(wanted)


def test_a_resumed_run_ends_as_an_unbroken_one(frcnn, shapes, monkeypatch, tmp_path):
    assert train(frcnn, shapes, "--epochs", 2).code == 0
    (tmp_path / "run").rename("unbroken")
    with monkeypatch.context() as patch:
        fail_at_step(patch, 11, interrupt)
        stopped = train(frcnn, shapes, "--epochs", 2)
    assert stopped.code != 0 and "--resume run" in stopped.err
    checkpoint = (tmp_path / "run/checkpoint.pt").read_bytes()

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        assert "No space left" in frcnn("train", "--resume", "run", "--device", "cpu").err
    assert (tmp_path / "run/checkpoint.pt").read_bytes() == checkpoint
    assert frcnn("train", "--resume", "run", "--device", "cpu").code == 0
    weights = [
        safetensors.torch.load_file(f"{run}/last.safetensors") for run in ("run", "unbroken")
    ]
    torch.testing.assert_close(*weights)


def test_the_schedule_fits_the_minutes(frcnn, shapes, monkeypatch, tmp_path):
    clock = [0.0]
    real = OptimiserStep.step

    def slow_step(*arguments):
        clock[0] += 10
        return real(*arguments)

    monkeypatch.setattr(OptimiserStep, "step", slow_step)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    assert train(frcnn, shapes, "--minutes", 3).code == 0
    assert 140 <= clock[0] <= 180
    log = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    rates = [row["learning_rate"] for row in log if "learning_rate" in row]
    assert rates[-1] < max(rates) / 10


def test_divergence_stops_the_run_and_keeps_good_weights(frcnn, shapes, monkeypatch):
    fail_at_step(
        monkeypatch, 10, lambda it: it.model.proposer.deltas.weight.data.fill_(float("nan"))
    )
    outcome = train(frcnn, shapes, "--epochs", 2)
    assert outcome.code == 1 and "diverged" in outcome.err and "--lr" in outcome.err
    weights = safetensors.torch.load_file("run/last.safetensors")
    assert all(tensor.isfinite().all() for tensor in weights.values())


def test_an_existing_run_is_refused(frcnn, shapes, trained):
    outcome = frcnn("train", "--dataset", shapes, "--out", trained)
    assert outcome.code == 2 and "--resume" in outcome.err


def test_a_wrong_backbone_leaves_no_run_behind(frcnn, shapes, tmp_path):
    assert frcnn("train", "--dataset", shapes, "--backbone", "nope").code == 2
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--dataset nowhere",
        "--dataset . --epochs 1 --minutes 1",
        "--dataset . --minutes 0",
        "--dataset . --device gpu",
        "--resume .",
    ],
)
def test_wrong_calls_exit_with_2(frcnn, options):
    assert frcnn("train", *options.split()).code == 2
