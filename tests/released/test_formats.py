"""Files of released formats still open. Each `format-N.json` records what a release wrote."""

import json
from pathlib import Path

import pytest
import safetensors.numpy
import torch

from frcnn_cli import Detector
from frcnn_cli.training.run_folder import RunFolder
from tests.helpers import CAT, save_json
from tests.released.seeded import seeded


@pytest.fixture(params=[1, 2, 3])
def released(request):
    return json.loads(Path(__file__).with_name(f"format-{request.param}.json").read_text())


def test_a_model_detects_as_it_did(released):
    weights = {name: seeded(name, shape) for name, shape in released["shapes"].items()}
    safetensors.numpy.save_file(weights, "m.safetensors", released["metadata"])
    found = Detector("m.safetensors", score=0, device="cpu", expected_images=1)(CAT)[:3]
    for ours, theirs in zip(found, released["cat"]["detections"], strict=True):
        assert ours.label == theirs["label"]
        assert [ours.score, *ours.box] == pytest.approx([theirs["score"], *theirs["box"]], abs=0.01)


def test_a_run_reads_and_resumes(frcnn, shapes, tmp_path, released):
    run, config = RunFolder(tmp_path / "run"), released["config"] | {"dataset": str(shapes)}
    save_json(run.config_file, config)
    assert frcnn("train", "--resume", "run", "--device", "cpu").code == 0
    saved = torch.load(run.checkpoint_file)
    groups = saved["learner"]["optimizer"]["param_groups"]
    assert [len(group["params"]) for group in groups] == released["weights_by_group"]

    saved["state"] = {key: saved["state"][key] for key in released["state"]} | {"progress": 0.5}
    torch.save(saved, run.checkpoint_file)
    save_json(run.config_file, config | {"recipe": config["recipe"] | {"epochs": 2}})
    run.result_file.unlink()
    assert "Trained 2 epochs" in frcnn("train", "--resume", "run", "--device", "cpu").out
    save_json(run.result_file, released["result"])
    assert run.read_result().epochs == 1
