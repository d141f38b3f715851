"""Every method of every release detects as it did, and resumes. `record.py` made the records."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest
import safetensors.numpy
import timm
import torch

from frcnn_cli import Detector
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.migrations import migrate_config
from frcnn_cli.training import teacher
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.run_folder import RunFolder
from tests.helpers import CAT, save_json
from tests.released.seeded import seeded

RECORDS = {
    f"{path.name.removesuffix('.json.gz')}-{name}": record
    for path in sorted(Path(__file__).parent.glob("methods-*.json.gz"))
    for name, record in json.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.fixture(params=RECORDS)
def record(request):
    return RECORDS[request.param]


def test_a_model_detects_as_it_did(record):
    weights = {name: seeded(name, shape) for name, shape in record["shapes"].items()}
    safetensors.numpy.save_file(weights, "m.safetensors", record["metadata"])
    found = Detector("m.safetensors", score=0, device="cpu", expected_images=1)(CAT)
    rows = [[each.class_id, each.score, *each.box] for each in found]
    assert len(record["cat"]["detections"]) == 3
    for theirs in record["cat"]["detections"]:  # Near-ties may swap places.
        box = [pytest.approx(side, abs=0.02) for side in theirs["box"]]
        assert [theirs["class_id"], pytest.approx(theirs["score"], abs=1e-4), *box] in rows


def test_the_migration_leaves_no_field_to_a_default(record):
    stored = json.loads(record["metadata"]["frcnn"])
    decoded = ModelInfo.from_metadata(record["metadata"], Path("m")).config
    migrated = migrate_config(stored["config"], stored["format_version"])
    assert json.loads(msgspec.json.encode(decoded)) == migrated


def write_checkpoint(path, layout):
    """Each weight's first moment is twice the weight, and its average is three times."""

    def tensors(shapes):
        return {name: torch.tensor(seeded(name, shape)) for name, shape in shapes.items()}

    weights, moments = tensors(layout["shapes"]), {}
    for place, (name, shape) in enumerate(layout["optimised"]):
        first = 2 * weights[name] if name else torch.zeros(shape)
        moments[place] = {"step": torch.tensor(9.0), "exp_avg": first, "exp_avg_sq": first**2}
    learner = {
        "model": weights,
        "average": {name: 3 * weight for name, weight in weights.items()},
        "optimizer": {"state": moments, "param_groups": layout["param_groups"]},
        "scaler": {},
        "imitation": tensors(layout["imitation"]),
    }
    version = {key: layout[key] for key in ("format_version",) if key in layout}
    torch.save({"state": layout["state"], "learner": learner} | version, path)


def test_an_unfinished_run_resumes_with_its_moments_on_the_right_weights(
    frcnn, shapes, tmp_path, monkeypatch, record
):
    run, checked, real_step = RunFolder(tmp_path / "run"), [], OptimiserStep.step
    places = {"dataset": str(shapes), "datasets": [str(shapes)]}
    save_json(run.config_file, {key: places.get(key, old) for key, old in record["config"].items()})
    write_checkpoint(run.checkpoint_file, record["checkpoint"])

    def one_step(self, *arguments):
        for weight in self.model.parameters():
            if weight.requires_grad:
                checked.append(torch.equal(self.optimizer.state[weight]["exp_avg"], 2 * weight))
        checked.append(all(loss.isfinite() for loss in real_step(self, *arguments).values()))
        raise KeyboardInterrupt

    monkeypatch.setattr(OptimiserStep, "step", one_step)
    monkeypatch.setattr(
        teacher, "create_classifier", lambda *_, **more: timm.create_model("test_vit", **more)
    )
    outcome = frcnn("train", "--resume", "run", "--device", "cpu")
    named = [name for name, _ in record["checkpoint"]["optimised"] if name]
    assert checked == [True] * (len(named) + 1), outcome.err
