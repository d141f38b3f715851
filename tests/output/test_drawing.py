import itertools
import math

import numpy as np
import pytest
from PIL import Image

from frcnn_cli import Detections, Detector, draw
from frcnn_cli.detections import RUN_LENGTHS
from frcnn_cli.masks import MaskPatch, encode
from frcnn_cli.output import fonts
from frcnn_cli.output.colours import class_colour, class_colours
from frcnn_cli.output.drawing import rescaled


@pytest.mark.parametrize("side", [64, 3000])
def test_a_box_takes_its_class_colour_and_the_original_is_untouched(side):
    box = np.array([[0.25, 0.25, 0.75, 0.75]]) * side
    found = Detections(box, np.array([0.9]), np.array([1]), ("a", "写真"), side, side)
    photo = Image.new("RGB", (side, side))
    drawn = draw(photo, found)
    assert drawn.getpixel((side // 4, side * 5 // 8)) == class_colour(1)
    assert drawn.getpixel((side // 2, side * 5 // 8)) == (0, 0, 0)
    assert photo.getbbox() is None


def test_colours_differ_by_class():
    assert len({class_colour(class_id) for class_id in range(91)}) == 91


def test_common_classes_differ_at_a_glance_and_keep_their_colours():
    voc = Detector().classes
    colours = dict(zip(voc, class_colours(voc), strict=True))
    assert min(math.dist(*pair) for pair in itertools.combinations(colours.values(), 2)) > 60
    street = [colours[name] for name in ("person", "car", "bus", "bicycle", "tvmonitor")]
    assert min(math.dist(*pair) for pair in itertools.combinations(street, 2)) > 130
    assert class_colours(("cone", "Car"))[1] == colours["car"]


def scattered(count, side, seed):
    corners = np.random.default_rng(seed).integers(60, 400, (count, 2))
    boxes, kinds = np.hstack([corners, corners + side]), np.arange(count) % 2
    return Detections(boxes, np.full(count, 0.9), kinds, ("aeroplane", "b"), 640, 480)


@pytest.mark.parametrize(("count", "side"), [(3, 10), (11, 14), (40, 12), (40, 50), (300, 9)])
def test_tags_bury_nothing(count, side):
    found, ground = scattered(count, side, count), Image.new("RGB", (640, 480), "grey")
    bare = np.asarray(draw(ground, found, labels=False))
    text = (np.asarray(draw(ground, found)) != bare).any(axis=2)
    assert max(text[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in found.boxes) <= 0.2
    assert text[:20, :20].any() == (count > 3), "a legend stands in for the tags that went"


def test_the_line_width_is_the_user_s():
    found, ground = scattered(1, 100, 0), Image.new("RGB", (640, 480))
    for width in (0, 1, 7):
        row = np.asarray(draw(ground, found, labels=False, line_width=width))[
            found.boxes[0, 1] + 50
        ]
        assert row.any(axis=1).sum() == 2 * width


def test_masks_are_drawn_at_any_scale_for_the_objects_that_have_one():
    found, wedge = scattered(2, 60, 1), np.tri(60, dtype=bool)
    found.extras[RUN_LENGTHS] = np.array(
        [encode(MaskPatch(*found.boxes[0, :2], wedge), (640, 480)), None]
    )
    for size in ((640, 480), (160, 120), (1280, 960)):
        wanted = Image.fromarray(found.masks[0]).resize(size, Image.Resampling.NEAREST)
        drawn = draw(Image.new("RGB", size), rescaled(found, size), labels=False, line_width=0)
        assert (np.asarray(drawn).any(axis=2) == np.asarray(wanted)).all()


def test_letters_that_no_font_has_are_spelled_in_latin(monkeypatch):
    monkeypatch.setattr(fonts, "_WIDE_FONTS", ())
    assert fonts.legible("写真 dog", 17)[0] == "XieZhen dog"
