"""Where each detection's tag goes, so that none buries an object, and the legend for the rest."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import dropwhile
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from frcnn_cli.console import printable
from frcnn_cli.detections import Detections
from frcnn_cli.frames import TRACK_IDS
from frcnn_cli.geometry import Array, box_sides, shared_area
from frcnn_cli.output.colours import Colour, class_colours, ink_on
from frcnn_cli.output.fonts import lettering

Rectangle = tuple[float, float, float, float]

LEAST_TEXT_SIZE = 11
MOST_TAGS = 100
MOST_COVERED = 0.2
"""The share of any object's box that tags may hide, all together."""
MOST_CLUTTER = 0.5
"""In a crowd, a typical tag may be this share of its object, by area."""
CROWD = 12
_LONGEST_LABEL = 40
_MOST_IN_LEGEND = 12


class Tag(NamedTuple):
    """Words on a coloured ground. Each is set apart, so that the cache of type holds them."""

    words: list[Image.Image]
    margin: int
    colour: Colour
    size: tuple[int, int]

    @staticmethod
    def of(words: Sequence[str], text_size: int, colour: Colour) -> "Tag":
        margin = max(1, text_size // 6)
        height = text_size + 2 * margin
        masks = [lettering(word, text_size, height) for word in words]
        width = sum(mask.width for mask in masks) + 2 * (margin + 1)
        return Tag(masks, margin + 1, colour, (width, height))

    def paint(self, canvas: Image.Image, left: int, top: int) -> None:
        (width, height), pen, ink = self.size, ImageDraw.Draw(canvas), ink_on(self.colour)
        pen.rectangle((left, top, left + width - 1, top + height - 1), self.colour)
        left += self.margin
        for word in self.words:
            pen.bitmap((left, top), word, ink)
            left += word.width


def _name(label: str) -> str:
    return printable(label)[:_LONGEST_LABEL]


def _wordings(found: Detections, scores: bool) -> list[list[list[str]]]:
    """From the fullest to the shortest: the words of every detection's tag."""
    names = [[_name(label)] for label in found.labels]
    if TRACK_IDS in found.extras:
        ids = [[f"#{each}"] if each else [] for each in found.extras[TRACK_IDS].tolist()]
        both = [[*name, *(f" {each}" for each in id)] for name, id in zip(names, ids, strict=True)]
        return [both, [id or name for name, id in zip(names, ids, strict=True)]]
    scored = [[*name, f" {score:.2f}"] for name, score in zip(names, found.scores, strict=True)]
    return [scored, names] if scores else [names]


def draw_tags(canvas: Image.Image, found: Detections, text_size: int, scores: bool) -> None:
    """A tag moves, then shrinks and shortens, and at last goes. Then a legend names the colours."""
    colours, areas = class_colours(tuple(found.classes)), box_sides(found.boxes).prod(axis=1)
    small = max(LEAST_TEXT_SIZE, round(0.7 * text_size))
    wordings = _wordings(found, scores) if len(found) <= MOST_TAGS else []
    forms = [(wordings[0], text_size), *((each, small) for each in wordings)] if wordings else []

    @cache
    def tag(row: int, form: int) -> Tag:
        return Tag.of(forms[form][0][row], forms[form][1], colours[found.class_ids[row]])

    def is_clutter(form: int) -> bool:
        sizes = np.array([tag(row, form).size for row in range(len(found))])
        return bool((sizes.prod(axis=1) > MOST_CLUTTER * areas).mean() > 0.5)

    fitting = list(
        dropwhile(is_clutter, range(len(forms))) if len(found) >= CROWD else range(len(forms))
    )
    layout, labels, named = TagLayout(found.boxes, canvas.size), found.labels, 0
    for row in range(len(found) if fitting else 0):  # The best detections choose first.
        for form in fitting:
            if corner := layout.place(row, (each := tag(row, form)).size):
                each.paint(canvas, *corner)
                named += forms[form][0][row][0] == _name(labels[row])
                break
    if named < len(found):
        _draw_legend(canvas, found, layout)


class TagLayout:
    """Hands out places for tags, such that they hide little of any box and none of each other."""

    def __init__(self, boxes: Array, size: tuple[int, int]) -> None:
        self.boxes, self.size = boxes.tolist(), size
        self.spare = (MOST_COVERED * box_sides(boxes).prod(axis=1)).tolist()
        self.taken: list[Rectangle] = []

    def place(self, row: int, size: tuple[int, int]) -> tuple[int, int] | None:
        """The top left corner of the first free place along the box's top and bottom edges."""
        (x1, y1, x2, y2), (width, height) = map(round, self.boxes[row]), size
        for left in dict.fromkeys(max(0, min(x, self.size[0] - width)) for x in (x1, x2 - width)):
            for top in (y1 - height, y1, y2, y2 - height):
                place = left, top, left + width, top + height
                if top < 0 or place[3] > self.size[1] or _hidden(self.taken, place):
                    continue
                hidden = _hidden(self.boxes, place)
                if all(area <= self.spare[at] for at, area in hidden):
                    for at, area in hidden:
                        self.spare[at] -= area
                    self.taken.append(place)
                    return left, top
        return None

    def emptiest_corner(self, size: tuple[int, int]) -> tuple[int, int]:
        right, bottom = (max(0, whole - own) for whole, own in zip(self.size, size, strict=True))
        corners = np.array([(0, 0), (right, 0), (0, bottom), (right, bottom)])
        things = np.array([*self.boxes, *self.taken])
        hidden = shared_area(np.hstack([corners, corners + size])[:, None], things)
        shares = hidden / box_sides(things).prod(axis=1).clip(min=1)
        left, top = corners[shares.sum(axis=1).argmin()].tolist()
        return left, top


def _hidden(boxes: Sequence[Rectangle], place: Rectangle) -> list[tuple[int, float]]:
    """The boxes under `place`, and by what area. For so few, NumPy is slower."""
    left, top, right, bottom = place
    return [
        (at, (min(x2, right) - max(x1, left)) * (min(y2, bottom) - max(y1, top)))
        for at, (x1, y1, x2, y2) in enumerate(boxes)
        if x1 < right and left < x2 and y1 < bottom and top < y2
    ]


def _draw_legend(canvas: Image.Image, found: Detections, layout: TagLayout) -> None:
    text_size = max(LEAST_TEXT_SIZE, round((canvas.width * canvas.height) ** 0.5 / 55))
    colours, counts = class_colours(tuple(found.classes)), Counter(found.class_ids.tolist())
    rows = [
        Tag.of([f"{count} ", _name(found.classes[class_id])], text_size, colours[class_id])
        for class_id, count in sorted(counts.most_common(_MOST_IN_LEGEND))
    ]
    if (others := len(counts) - len(rows)) > 0:
        rows.append(Tag.of([f"+{others} more"], text_size, (0, 0, 0)))
    width, step = max(row.size[0] for row in rows), rows[0].size[1]
    if width * step * len(rows) > MOST_COVERED * canvas.width * canvas.height:
        return  # In so small a picture, it would bury more than it tells.
    left, top = layout.emptiest_corner((width, step * len(rows)))
    for number, row in enumerate(rows):
        y = top + number * step
        ImageDraw.Draw(canvas).rectangle((left, y, left + width - 1, y + step - 1), row.colour)
        row.paint(canvas, left, y)
