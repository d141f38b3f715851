import numpy as np
import pytest
from PIL import Image

from frcnn_cli import Detections, draw
from frcnn_cli.output import fonts
from frcnn_cli.output.drawing import class_colour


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


def test_letters_that_no_font_has_are_spelled_in_latin(monkeypatch):
    monkeypatch.setattr(fonts, "_WIDE_FONTS", ())
    assert fonts.legible("写真 dog", 17)[0] == "XieZhen dog"
