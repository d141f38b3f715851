import json
from pathlib import Path

import numpy as np

from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.sources import open_source
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.presets import COMPACT, PRESETS
from frcnn_cli.training.keeper import Keeper
from frcnn_cli.training.setup.auto_anchor import (
    best_anchor_iou,
    fit_anchors,
    fit_input,
    fit_to_crowds,
    input_sides,
)
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.training.setup.plan import plan_run
from tests.helpers import TINY_TRAINING


def dataset_of(width, height, count=5):
    objects = np.array([(0, 0, (0, 0, width, height), 0, False, False)] * count, dtype=OBJECT)
    return Dataset(("x",), np.array(["a"]), np.array(["a.jpg"]), np.array([[1200, 900]]), objects)


def test_ordinary_objects_change_nothing():
    usual = dataset_of(190, 190)
    assert fit_to_crowds(fit_anchors(fit_input(COMPACT, usual, False), usual), usual) == COMPACT


def test_small_thin_and_many_objects_are_made_room_for():
    assert fit_input(COMPACT, dataset_of(28, 28), False).input.short_side == 512
    poles = dataset_of(30, 400)
    fitted = fit_anchors(COMPACT, poles)
    assert best_anchor_iou(fitted.rpn, input_sides(fitted, poles)).min() > 0.7
    assert fit_to_crowds(COMPACT, dataset_of(20, 20, 300)).output.max_detections >= 300


def test_a_run_of_no_set_length_stops_when_it_stops_gaining(frcnn, shapes, monkeypatch):
    scores = iter([0.9] + [0.5] * 50)
    monkeypatch.setattr(Keeper, "validate", lambda *_: next(scores))
    monkeypatch.setattr("frcnn_cli.training.setup.plan.PATIENCE", 1)
    assert (
        "Stopping early" in frcnn("train", "--dataset", shapes, "--out", "run", *TINY_TRAINING).err
    )
    result = json.loads(Path("run/result.json").read_text())
    assert (result["best_epoch"], result["epochs"]) == (1, 2)


def test_a_preset_of_the_same_layers_takes_over_a_detector_s_weights(shapes):
    initial = ModelInfo(PRESETS["efficient"], ("cat",))
    request = TrainingOptions(preset="distilled", init="voc-compact")
    config, _ = plan_run(open_source(str(shapes)), request, initial, False, 1)
    assert config.init and config.model.output == PRESETS["distilled"].output
    assert config.recipe.teacher and config.recipe.augmentation.mosaic
