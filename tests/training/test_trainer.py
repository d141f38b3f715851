import json
import sys
import threading
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from msgspec.structs import replace

from frcnn_cli.data.sources import open_source
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.io.model_file import load_model
from frcnn_cli.training.ema import ModelEma
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunConfig, RunFolder
from frcnn_cli.training.setup.plan import TrainingData
from frcnn_cli.training.stored_split import SplitByName
from frcnn_cli.training.time_budget import TimeBudget
from frcnn_cli.training.trainer import Trainer
from frcnn_cli.training.validation import Validator
from tests.helpers import TINY

WITH_DROPOUT = replace(TINY, head=replace(TINY.head, hidden=replace(TINY.head.hidden, dropout=0.5)))


@pytest.fixture
def train(shapes):
    """Trains on 12 images, which make an epoch of 3 steps."""
    dataset = open_source(str(shapes)).load("all")

    def train(name="run", validating=2, model=TINY, **recipe):
        config = RunConfig(
            datasets=(str(shapes),), train_split="all", held_out=(), seen=None,
            split=SplitByName("all", None, ()),
            classes=dataset.classes, model=model, recipe=Recipe(**recipe), pretrained=False,
        )  # fmt: skip
        validation = dataset.subset(range(12, 12 + validating))
        data = TrainingData(dataset.subset(range(12)), validation, "voc12")
        run, cpu = RunFolder(Path(name)), torch.device("cpu")
        Trainer(run, config, data, cpu, ProcessGroup("cpu"), time.monotonic()).train()
        return run

    return train


def weights(path):
    return safetensors.torch.load_file(path)


def stated_map(path):
    return load_model(path)[1].training.validation_map


def logged_maps(run):
    rows = map(json.loads, run.metrics_file.read_text().splitlines())
    return [row["validation_map"] for row in rows if "validation_map" in row]


def test_a_run_that_stopped_early_takes_no_more_steps_when_resumed(train, monkeypatch, capsys):
    scores = iter([0.9, 0.5])
    monkeypatch.setattr(Validator, "score", lambda *_: next(scores))
    for _ in range(2):
        result = train(epochs=9, patience=1).read_result()
        assert (result.best_epoch, result.epochs, result.validation_map) == (1, 2, 0.9)
        assert "Stopping early: no gain since epoch 1" in capsys.readouterr().err


def test_with_no_validation_images_the_last_weights_are_the_best(train):
    run = train(validating=0, epochs=3, patience=1)
    result = run.read_result()
    assert (result.best_epoch, result.epochs, result.validation_map) == (3, 3, None)
    torch.testing.assert_close(weights(run.best_file), weights(run.last_file), rtol=0, atol=0)
    assert (run.path / "losses.png").exists() and (run.path / "validation.png").exists()


@pytest.mark.parametrize(
    ("best_on_the_part", "last_on_the_part", "best_epoch", "best_map"),
    [(1.0, 0.9, 1, 0.6), (0.2, 0.3, 2, None)],
    ids=["an easy part", "a hard part"],
)
def test_a_validation_cut_short_meets_the_best_on_the_same_images(
    train, monkeypatch, capsys, best_on_the_part, last_on_the_part, best_epoch, best_map
):
    scores, images = iter([0.6, last_on_the_part, best_on_the_part]), []

    def score(validator, detections, count, metric):
        images.append(count)
        return next(scores)

    monkeypatch.setattr(Validator, "score", score)
    monkeypatch.setattr(TimeBudget, "must_wrap_up", lambda _: bool(images))
    run = train(epochs=2)
    result = run.read_result()
    assert images == [2, 1, 1] and "after 1 of 2 validation images" in capsys.readouterr().err
    assert (result.best_epoch, result.validation_map) == (best_epoch, best_map)
    assert (stated_map(run.best_file), stated_map(run.last_file)) == (best_map, None)
    assert logged_maps(run) == [0.6]


def test_the_seed_reaches_dropout(train, monkeypatch):
    real, masks = OptimiserStep.step, []

    def step(*arguments):
        masks.append(tuple(torch.nn.functional.dropout(torch.ones(64)).tolist()))
        return real(*arguments)

    monkeypatch.setattr(OptimiserStep, "step", step)
    for number, seed in enumerate([0, 1, 0]):
        train(f"run-{number}", validating=0, epochs=1, seed=seed)
    assert len(set(masks)) == 6 and masks[:3] == masks[6:]


def test_a_second_run_in_one_process_gives_the_same_weights_resumed_or_not(train, monkeypatch):
    first, real = train("first", model=WITH_DROPOUT, epochs=2), OptimiserStep.step

    def stop_at_step_4(optimiser, batch, step, progress):
        if step == 4:
            raise KeyboardInterrupt
        return real(optimiser, batch, step, progress)

    torch.manual_seed(5)
    random_state, threads = torch.get_rng_state(), set(threading.enumerate())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OptimiserStep, "step", stop_at_step_4)
        train("second", model=WITH_DROPOUT, epochs=2)
    second = train("second", model=WITH_DROPOUT, epochs=2)
    torch.testing.assert_close(weights(second.last_file), weights(first.last_file), rtol=0, atol=0)
    assert logged_maps(second) == logged_maps(first)
    assert torch.equal(torch.get_rng_state(), random_state) and sys.float_info.min / 2 > 0
    for thread in set(threading.enumerate()) - threads:
        thread.join(timeout=5)
        assert not thread.is_alive()


@pytest.mark.parametrize("section", ["state", "learner"])
def test_a_checkpoint_that_lacks_a_part_is_named(train, section):
    run = train(validating=0, epochs=1)
    torch.save(torch.load(run.checkpoint_file) | {section: {}}, run.checkpoint_file)
    with pytest.raises(FrcnnError, match=r"checkpoint\.pt is damaged"):
        train(validating=0, epochs=1)


@pytest.mark.parametrize(("span", "wanted"), [(0, 9), (1, 4.5)])
def test_the_ema_spans_its_share_of_the_steps(span, wanted):
    layer = torch.nn.Linear(1, 1)
    ema = ModelEma(layer, span)
    for step in range(10):
        torch.nn.init.constant_(layer.weight, step)
        ema.update(step)
    assert ema.module.weight.item() == pytest.approx(wanted)
