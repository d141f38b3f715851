"""A colour for each class, such that those most often seen together differ the most."""

import colorsys
import itertools
import math
from collections.abc import Sequence
from functools import lru_cache

Colour = tuple[int, int, int]

# The most distinct first. Greens and browns come late, since they are the ground's.
_PALETTE: tuple[Colour, ...] = (
    (255, 40, 60), (0, 215, 255), (255, 225, 0), (230, 50, 255), (30, 90, 255), (255, 135, 0),
    (70, 255, 40), (255, 255, 255), (255, 165, 205), (120, 30, 200), (0, 150, 135),
    (170, 255, 205), (155, 85, 25), (185, 165, 255), (150, 0, 60), (150, 160, 0),
    (255, 215, 160), (15, 25, 125), (0, 110, 20), (135, 145, 160),
)  # fmt: skip
# These take the palette's first colours, under any model.
_COMMON = ("person", "car", "bus", "bicycle", "dog", "motorbike", "chair", "truck", "cat")
_SYNONYMS = {"motorcycle": "motorbike"}
_GOLDEN_TURN = (math.sqrt(5) - 1) / 2


def class_colour(number: int) -> Colour:
    """The palette, and past its end hues a golden turn apart, however many there are."""
    if number < len(_PALETTE):
        return _PALETTE[number]
    saturation, value = ((0.85, 1.0), (0.5, 1.0), (0.9, 0.7))[number % 3]
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


@lru_cache(maxsize=8)
def class_colours(classes: Sequence[str]) -> list[Colour]:
    """Common classes have colours of their own, and the others take what is left, in order."""
    fixed: dict[int, int] = {}
    for class_id, name in enumerate(map(str.casefold, classes)):
        if (name := _SYNONYMS.get(name, name)) in _COMMON:
            fixed.setdefault(_COMMON.index(name), class_id)
    own = {class_id: number for number, class_id in fixed.items()}
    free = (number for number in itertools.count() if number not in fixed)
    return [class_colour(own[at] if at in own else next(free)) for at in range(len(classes))]


def ink_on(colour: Colour) -> Colour:
    is_light = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140
    return (0, 0, 0) if is_light else (255, 255, 255)
