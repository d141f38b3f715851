from dataclasses import replace

import numpy as np
import pytest

from frcnn_cli import Detector
from frcnn_cli.data.sources import open_source
from frcnn_cli.detections import Detections
from frcnn_cli.models.io.model_file import load_model, save_model
from frcnn_cli.training.setup.exclusive_classes import has_exclusive_classes


@pytest.mark.parametrize(("doubled", "exclusive"), [(0, True), (1, True), (3, False)])
def test_classes_that_often_share_a_box_are_not_exclusive(shapes, doubled, exclusive):
    dataset = open_source(str(shapes)).load("all")
    twins = dataset.objects[dataset.objects["label"] == 0][:doubled].copy()
    twins["label"] = 1
    objects = np.concatenate([dataset.objects, twins])
    objects = objects[np.argsort(objects["image"], kind="stable")]
    assert has_exclusive_classes(replace(dataset, objects=objects)) == exclusive


def test_only_a_model_with_exclusive_classes_loses_a_second_class(trained, tmp_path):
    model, info = load_model(trained / "best.safetensors")
    shared = replace(info, training=replace(info.training, exclusive_classes=False))
    save_model(model, shared, tmp_path / "shared.safetensors")
    boxes, scores = np.array([[0.0, 0, 9, 9]] * 2), np.array([0.9, 0.8])
    both = Detections(boxes, scores, np.array([0, 1]), info.classes, 20, 20)
    assert len(Detector(trained, device="cpu", expected_images=1).select(both)) == 1
    assert len(Detector("shared.safetensors", device="cpu", expected_images=1).select(both)) == 2
