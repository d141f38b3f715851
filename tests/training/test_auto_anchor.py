import numpy as np
import pytest
from msgspec.structs import replace

from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS
from frcnn_cli.models.config.presets import COMPACT
from frcnn_cli.training.setup.auto_anchor import (
    best_anchor_iou,
    fit_anchors,
    fit_input,
    fit_to_crowds,
    input_sides,
    make_room_for_detections,
)
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.workflows.run_setup import create_run


def dataset_of(width, height, count=5):
    objects = np.array([(0, 0, (0, 0, width, height), 0, False, False, 0)] * count, dtype=OBJECT)
    return Dataset(("x",), np.array(["a"]), np.array(["a.jpg"]), np.array([[1200, 900]]), objects)


def test_ordinary_objects_change_nothing():
    usual = dataset_of(190, 190)
    assert fit_to_crowds(fit_anchors(fit_input(COMPACT, usual, False), usual), usual) == COMPACT


def test_small_thin_and_many_objects_are_made_room_for():
    assert fit_input(COMPACT, dataset_of(28, 28), False).input.short_side == 512
    poles = dataset_of(30, 400)
    fitted = fit_anchors(COMPACT, poles)
    assert best_anchor_iou(fitted.anchors, input_sides(fitted, poles)).min() > 0.7
    assert fit_to_crowds(COMPACT, dataset_of(20, 20, 300)).output.max_detections >= 300


@pytest.mark.parametrize("preset", ["compact", "single-map", "fpn"])
@pytest.mark.parametrize("shape", [(100, 150), (20, 20), (300, 40), (2, 800), (1100, 3)])
def test_boxes_of_one_shape_get_distinct_anchors(preset, shape):
    anchors = fit_anchors(PRESETS[preset], dataset_of(*shape)).anchors
    sizes = [size for level in anchors.sizes for size in level]
    assert len(anchors.ratios) == 3 and len(sizes) == sum(map(len, PRESETS[preset].anchors.sizes))
    assert all(np.diff(np.log(values)).min() > np.log(1.3) for values in (anchors.ratios, sizes))


def test_the_one_shape_is_among_the_anchors():
    assert fit_anchors(COMPACT, dataset_of(60, 300)).anchors.ratios == (3.57, 5, 7)


def test_room_for_detections_leaves_a_paper_s_other_settings():
    paper = PAPER_PRESETS["faster-rcnn-vgg16"]
    roomy = make_room_for_detections(paper, dataset_of(20, 20, 300))
    assert roomy == replace(paper, output=replace(paper.output, max_detections=600))


def test_a_preset_of_the_same_layers_takes_over_a_detector_s_weights(shapes):
    options = TrainingOptions(preset="distilled", init="voc-compact")
    _, config, _ = create_run([str(shapes)], None, options, None, False, 1)
    assert config.init and config.model.output == PRESETS["distilled"].output
    assert config.recipe.teacher and config.recipe.augmentation.mosaic
