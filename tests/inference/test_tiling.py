from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from frcnn_cli import Detector
from frcnn_cli.detections import MASKS, Detections
from frcnn_cli.geometry import box_iou
from frcnn_cli.inference.tiling import detect_tiled
from frcnn_cli.models.io.info import ModelInfo, ObjectSizes, Provenance, Tiling
from tests.helpers import ASTRONAUT, CAT, TINY


def test_small_objects_are_found_once_each_across_seams():
    canvas, small = Image.new("RGB", (1800, 1100), "grey"), Image.open(ASTRONAUT).resize((160, 160))
    corners = np.array([(30, 20), (500, 300), (1640, 940)])
    for corner in corners.tolist():
        canvas.paste(small, corner)
    alone = Detector(classes=["person"])(ASTRONAUT).boxes[0] * 160 / 512
    found = Detector(classes=["person"], tile=True)(canvas)
    overlaps = box_iou((alone + np.tile(corners, 2))[:, None], found.boxes)
    assert (overlaps > 0.5).sum(axis=1).tolist() == [1, 1, 1]


def painted(size, boxes):
    """Each box in a grey of its own, from 1 up."""
    image = Image.new("L", size)
    for number, box in enumerate(boxes, 1):
        image.paste(number, tuple(map(int, box)))
    return image


def backend_of(info, judge):
    """Finds each grey. `judge` gives its class or None, by its side in the model's pixels."""

    def detect(tile):
        pixels, rows = np.asarray(tile), []
        for grey in np.unique(pixels[pixels > 0]):
            box = Image.fromarray(pixels == grey).getbbox()
            side = np.sqrt((pixels == grey).sum()) * info.config.input.scale_for(tile.size)
            if (label := judge(side)) is not None:
                rows.append((*box, label, grey))
        table = np.array(rows, np.float32).reshape(-1, 6)
        scores, labels = np.full(len(table), 0.9, np.float32), table[:, 4].astype(int)
        masks = {MASKS: table[:, 5, None, None]}
        return Detections(table[:, :4], scores, labels, info.classes, *tile.size, extras=masks)

    return SimpleNamespace(info=info, detect=detect, workers=1)


@pytest.mark.parametrize("tiling", [None, Tiling((144, 96), 0.25)])
def test_an_object_of_any_size_is_found_once_with_its_own_mask(tiling):
    backend = backend_of(ModelInfo(TINY, ("thing",), tile=tiling), lambda side: 0)
    rng = np.random.default_rng(0)
    for _ in range(40):
        size = rng.integers(100, 700, 2)
        sides = np.exp(rng.uniform(np.log(4), np.log(size))).astype(int)
        corner = rng.integers(size - sides + 1)
        box = [*corner, *(corner + sides)]
        found = detect_tiled(backend, painted(size.tolist(), [box]))
        assert found.boxes.tolist() == [box] and found.scores[0] == pytest.approx(0.9)
        assert found.extras[MASKS].tolist() == [[[1]]]


def test_fine_tiles_add_small_objects_without_taking_cars_for_buses():
    def judge(side):
        return None if not 6 <= side <= 40 else int(side > 18)

    training = Provenance("", "", 1, 1, {}, object_sizes=ObjectSizes(0.5, 10, (12, 32)))
    backend = backend_of(ModelInfo(TINY, ("car", "bus"), training), judge)
    car, bus, far_car = [20, 20, 44, 44], [130, 80, 230, 120], [250, 170, 258, 178]
    image = painted((288, 192), [car, bus, far_car])
    assert backend.detect(image).boxes.tolist() == [car, bus]
    found = detect_tiled(backend, image)
    assert found[found.class_ids == 1].boxes.tolist() == [bus]
    assert sorted(found[found.class_ids == 0].boxes.tolist()) == [car, far_car]
    assert sorted(found.extras[MASKS].flatten()) == [1, 2, 3]


def test_an_image_of_one_tile_is_detected_as_usual():
    assert Detector(tile=True)(CAT).labels == Detector()(CAT).labels == ["cat"]
