import json
import os
import pickle
import sys

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.data.sources import open_source
from frcnn_cli.training import teacher
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.loader import load_batches
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunFolder
from tests.helpers import TINY, TINY_TRAINING, make_shapes, save_image, save_json


@pytest.fixture(autouse=True)
def small_teacher(monkeypatch):
    def create(name, pretrained, **options):
        return timm.create_model("test_vit", depth=1, **options)

    monkeypatch.setattr(teacher, "create_classifier", create)


def test_features_lie_over_the_pixels_that_they_describe(shapes, monkeypatch):
    def colours(self, path):
        return np.array(Image.open(path).reduce(4))[..., np.arange(self.width) % 3]

    monkeypatch.setattr(teacher.Teacher, "features", colours)
    augmentation = Augmentation(zoom=(1.5, 3), colour=0, mosaic=0.5, vertical_flip=0.5)
    recipe = Recipe(augmentation=augmentation, teacher="any")
    batches = Batches(open_source(str(shapes)).load("all"), TINY, recipe)
    errors = []
    for pixels, *_, features in (batches[step] for step in range(8)):
        centres = F.avg_pool2d(pixels.permute(0, 3, 1, 2)[..., 6:, 6:].float(), 4, 16)
        errors.append((features[:, :3] - centres).abs().mean(dim=1)[features.any(dim=1)])
    errors = torch.cat(errors)
    assert len(errors) > 1000
    assert errors.mean() < 8 and (errors > 60).float().mean() < 0.002


@pytest.mark.parametrize("size", [(400, 300), (3, 900)])
def test_an_image_is_seen_once_and_in_its_own_proportions(tmp_path, size):
    path, first = save_image(tmp_path / "a.jpg", size), teacher.Teacher("any")
    rows, columns, _ = (features := first.features(path)).shape
    assert rows * columns == pytest.approx(teacher.PATCHES, rel=0.1)
    assert (rows > columns) == (size[1] > size[0])
    first.network = None
    np.testing.assert_array_equal(first.features(path), features)


@pytest.mark.skipif(sys.platform != "linux", reason="the spy reaches only forked processes")
def test_a_teacher_on_a_gpu_works_in_the_training_process_alone(shapes, tmp_path, monkeypatch):
    recipe = Recipe(augmentation=Augmentation(mosaic=0.5), teacher="any")
    batches = Batches(open_source(str(shapes)).load("all").subset(range(6)), TINY, recipe)
    expected = [batches[step].teacher_features for step in range(6)]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    batches.teacher.on_gpu = True
    assert pickle.loads(pickle.dumps(batches)).teacher.network is None

    def spy(*_):
        (tmp_path / f"{os.getpid()}.looked").touch()

    batches.teacher.network.patch_embed.register_forward_hook(spy)
    loader = load_batches(batches, 0, torch.device("cpu"), workers=2)
    found = [next(loader).teacher_features for _ in expected]
    loader.close()
    torch.testing.assert_close(found, expected)
    assert [path.stem for path in tmp_path.glob("*.looked")] == [str(os.getpid())]


def test_a_distilled_run_learns_to_imitate_and_goes_on_after_a_break(frcnn, tmp_path):
    options = ("--dataset", make_shapes(tmp_path / "few", 14), "--preset", "distilled")
    assert frcnn("train", *options, "--epochs", 1, "--out", "run", *TINY_TRAINING).code == 0
    run = RunFolder(tmp_path / "run")
    saved, config = torch.load(run.checkpoint_file), json.loads(run.config_file.read_text())
    assert not any("readers" in name for name in saved["learner"]["model"])
    torch.save(saved | {"state": saved["state"] | {"progress": 0.25}}, run.checkpoint_file)
    save_json(run.config_file, config | {"recipe": config["recipe"] | {"epochs": 4}})
    run.result_file.unlink()
    assert frcnn("train", "--resume", "run", "--device", "cpu").code == 0
    lines = map(json.loads, run.metrics_file.read_text().splitlines())
    first, *_, last = (line["imitation"] for line in lines if "imitation" in line)
    assert last < 0.9 * first
