import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.data.sources import open_source
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunFolder
from tests.helpers import TINY, TINY_BACKBONE


def test_a_seed_gives_the_boxes_that_it_gave_in_0_4_0(shapes):
    recipe = Recipe(augmentation=Augmentation(mosaic=0.5, vertical_flip=0.5))
    batches = Batches(open_source(str(shapes)).load("all"), TINY, recipe)
    sums = [batches[step].targets.boxes.double().sum().item() for step in (0, 7, 13)]
    assert sums == pytest.approx([663.7292, 1059.6276, 1514.5391], abs=1e-3)


def test_the_options_reach_the_recipe(frcnn, planned, shapes):
    typed = "--rotation 15 --scale 0.5 --colour 0 --mosaic 0.3 --freeze none"
    recipe = planned("train", "--dataset", shapes, *typed.split(), through=frcnn).recipe
    wanted = Augmentation((1.0,), (0.5, 1.5), colour=0, mosaic=0.3, rotation=15)
    assert (recipe.augmentation, recipe.freeze) == (wanted, "none")
    assert planned(shapes).recipe.augmentation == Augmentation()


@pytest.mark.parametrize(
    "options",
    [
        "--rotation 181",
        "--rotation nan",
        "--scale 1",
        "--scale 480,688",
        "--mosaic 2",
        "--colour -1",
        "--mosaic 1 --arch fast-rcnn",
        "--tile --arch fast-rcnn",
        "--freeze trunk --no-pretrained",
        "--freeze boxes --size 200",
        "--freeze boxes",
    ],
)
def test_options_that_cannot_work_are_refused(frcnn, shapes, options):
    assert frcnn("train", "--dataset", shapes, *options.split()).code == 2
    assert not Path("runs").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_typed_options_win_over_a_file_whose_paths_start_beside_it(
    frcnn, planned, shapes, encoding
):
    shutil.copytree(shapes, "project/data/set")
    lines = [
        r"dataset: data\set", "out: first", "epochs: 3", "lr: 1e-3", "seed: 5", "Batch: 2",
        "flip: none", "scale: [0.8, 1.2]", "box_regression: yes", "lambda: 5", "preset:",
    ]  # fmt: skip
    Path("project/my.yaml").write_bytes("\r\n".join(lines).encode(encoding))
    typed = "--config project/my.yaml --seed 0 --minutes 2"
    config = planned("train", *typed.split(), through=frcnn)
    recipe = config.recipe
    assert (recipe.seed, recipe.minutes, recipe.epochs) == (0, 2, None)
    assert (recipe.learning_rate, recipe.batch_size, config.model.rpn.balance) == (1e-3, 2, 5)
    assert (recipe.augmentation.flip, recipe.augmentation.zoom) == (0, (0.8, 1.2))
    assert RunFolder(Path("project/first")).is_run()
    assert planned(config="project/my.yaml", seed=0, minutes=2, out="second") == config


def test_a_run_s_own_file_repeats_it_from_any_folder(frcnn, planned, shapes, monkeypatch, tmp_path):
    shutil.copytree(shapes, "set")
    first = planned(
        [Path("set")], backbone=TINY_BACKBONE, pretrained=False, size=np.array([96, 128]), epochs=2,
        rotation=10, lambda_=3, tile=True, seed=4, anchor_ratios=(0.5, 2), out="run",
    )  # fmt: skip
    monkeypatch.chdir(shapes.parent)
    file = tmp_path / "run/train.yaml"
    assert planned("train", "--config", file, "--out", tmp_path / "again", through=frcnn) == first


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("seed: 1\nepoch: 3", "line 2: there is no option 'epoch'. Did you mean 'epochs'?"),
        ("epochs: many", "takes a whole number"),
        ("epochs: [1, 2]", "takes one value"),
        ("dataset: {a: b}", "plain list"),
        ("tile: perhaps", "true or false"),
        ("lr: 1\nlr: 2", "given twice"),
        ("- epochs", "lines such as"),
        ("epochs: [", "broken YAML"),
        ("dataset: &a [*a]", "plain list"),
        ("names: [cat]", "--dataset"),
        ("freeze: all", "none, backbone"),
    ],
)
def test_a_wrong_file_gets_a_message(frcnn, text, said):
    Path("my.yaml").write_text(text)
    outcome = frcnn("train", "--config", "my.yaml")
    assert outcome.code == 2 and said in outcome.err


@pytest.mark.parametrize("has_file", [True, False])
def test_asking_resume_for_more_epochs_gives_a_command_that_works(
    frcnn, planned, trained, has_file
):
    run = Path(shutil.copytree(trained, "my run"))
    if not has_file:
        (run / "train.yaml").unlink()
    outcome = frcnn("train", "--resume", run, "--epochs", 20)
    assert outcome.code == 2 and "20 epochs in all" in outcome.err
    config = planned(*shlex.split(outcome.err.partition("weights: frcnn")[2]), through=frcnn)
    assert (config.recipe.epochs, config.init) == (8, str(run.resolve()))
    assert config.split == RunFolder(run).read_config().split


def test_a_run_of_format_4_keeps_its_settings(trained):
    run = RunFolder(Path(shutil.copytree(trained, "run")))
    config, result = run.read_config(), run.read_result()
    old, old_result = (json.loads(each.read_text()) for each in (run.config_file, run.result_file))
    del (
        old["tile"],
        old["object_sizes"],
        old["exclusive_classes"],
        old["validates_on_seen"],
        old_result["validation_mask_map"],
    )
    del old["recipe"]["freeze"], old["recipe"]["augmentation"]["rotation"]
    for file, content in ((run.config_file, old), (run.result_file, old_result)):
        file.write_text(json.dumps(content | {"format_version": 4}))
    assert (run.read_config(), run.read_result()) == (
        replace(config, object_sizes=None, exclusive_classes=False),
        result,
    )
