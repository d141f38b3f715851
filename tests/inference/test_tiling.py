import numpy as np
from PIL import Image

from frcnn_cli import Detector
from frcnn_cli.geometry import box_iou
from tests.helpers import ASTRONAUT, CAT


def test_small_objects_are_found_once_each_across_seams():
    canvas, small = Image.new("RGB", (1800, 1100), "grey"), Image.open(ASTRONAUT).resize((160, 160))
    corners = np.array([(30, 20), (500, 300), (1640, 940)])
    for corner in corners.tolist():
        canvas.paste(small, corner)
    alone = Detector(classes=["person"])(ASTRONAUT).boxes[0] * 160 / 512
    found = Detector(classes=["person"], tile=True)(canvas)
    overlaps = box_iou((alone + np.tile(corners, 2))[:, None], found.boxes)
    assert (overlaps > 0.5).sum(axis=1).tolist() == [1, 1, 1]


def test_an_image_of_one_tile_is_detected_as_usual():
    assert Detector(tile=True)(CAT).labels == Detector()(CAT).labels == ["cat"]
