"""The report's pictures: an image with its verdicts marked, and a close-up of a suspect label."""

import io
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from frcnn_cli.console import printable
from frcnn_cli.data.media.images import load_picture
from frcnn_cli.detections import RUN_LENGTHS, Detections
from frcnn_cli.evaluation.matches import Matches
from frcnn_cli.evaluation.suspect_labels import SuspectLabel
from frcnn_cli.geometry import Array
from frcnn_cli.output.colours import Colour
from frcnn_cli.output.drawing import paint_mask, rescaled
from frcnn_cli.output.tags import Tag, TagLayout

PICTURE_SIDE, CLOSE_UP_SIDE = 800, 400
MOST_TAGS = 30
_TEXT_SIZE, _LONGEST_TAG, _DASH = 18, 36, 9


class Style(NamedTuple):
    meaning: str
    colour: Colour
    width: int
    dashed: bool = False


FOUND = Style("found", (0, 215, 255), 2)
FALSE = Style("false: a detection that matches no label", (255, 30, 60), 4)
MISSED = Style("missed: a label that no detection matches", (255, 225, 0), 4, dashed=True)
IGNORED = Style("ignored: difficult, a crowd, or not to be judged", (200, 200, 200), 2, dashed=True)
LABEL, MODEL = MISSED._replace(meaning="the label"), FALSE._replace(meaning="the model", width=3)


class Mark(NamedTuple):
    style: Style
    box: Array
    tag: str = ""
    mask: str | None = None


def verdicts(matches: Matches, image: int, masks: bool) -> bytes:
    """A JPEG of one image, in which errors alone carry tags."""
    dataset, names = matches.dataset, matches.dataset.classes
    rows = np.flatnonzero(dataset.objects["image"] == image)
    outlines = dataset.run_lengths_in(image) if masks else [None] * len(rows)
    marks = []
    for each, ignored, missed, mask in zip(
        dataset.objects[rows], matches.ignored[rows], matches.missed[rows], outlines, strict=True
    ):
        if ignored:
            marks.append(Mark(IGNORED, each["box"]))
        elif missed:
            marks.append(Mark(MISSED, each["box"], f"missed {names[each['label']]}", mask))
    own = matches.where(matches.results["image"] == image)
    for each, hit, false in zip(own.results, own.hits, own.false, strict=True):
        tag = f"false {names[each['label']]} {each['score']:.2f}" if false else ""
        if hit or false:
            marks.append(
                Mark(FOUND if hit else FALSE, each["box"], tag, each["mask"] if masks else None)
            )

    width, height = dataset.sizes[image].tolist()
    canvas = _view(dataset.path(image), np.array([0, 0, width, height]), PICTURE_SIDE)
    marks.sort(key=lambda mark: (IGNORED, FOUND, FALSE, MISSED).index(mark.style))
    blank, boxes = np.zeros(len(marks), int), np.reshape([mark.box for mark in marks], (-1, 4))
    extras = {RUN_LENGTHS: np.array([mark.mask for mark in marks], dtype=object)}
    shown = rescaled(
        Detections(boxes, blank, blank, names, width, height, extras=extras), canvas.size
    )
    for mark, patch in zip(marks, shown.mask_patches(), strict=True):
        if patch and patch.pixels.size:
            paint_mask(canvas, patch, mark.style.colour, 1)
    return _marked(canvas, marks, shown.boxes)


def close_up(suspect: SuspectLabel, size: Sequence[int]) -> bytes:
    """A JPEG of the label and the detection, with their surroundings in an image of this size."""
    marks = [Mark(MODEL, np.array(suspect["detected_box"]), f"model: {suspect['detected_label']}")]
    if suspect["box"]:
        marks.append(Mark(LABEL, np.array(suspect["box"]), f"label: {suspect['label']}"))
    boxes = np.array([mark.box for mark in marks])
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    sides = np.minimum(max(1.8 * (high - low).max(), 64), size)
    corner = ((low + high - sides) / 2).clip(0, size - sides)
    canvas = _view(Path(suspect["image"]), np.append(corner, corner + sides), CLOSE_UP_SIDE)
    return _marked(canvas, marks, (boxes - np.tile(corner, 2)) * np.tile(canvas.size / sides, 2))


def _view(path: Path, region: Array, long_side: int) -> Image.Image:
    scale = long_side / (sides := region[2:] - region[:2]).max()
    image, size = load_picture(path, lambda _: scale)
    width, height = np.maximum(1, (sides * scale).round()).astype(int).tolist()
    region = np.minimum(region * np.tile(np.divide(image.size, size), 2), image.size * 2)
    return image.resize((width, height), box=tuple(region.tolist()))


def _marked(canvas: Image.Image, marks: Sequence[Mark], boxes: Array) -> bytes:
    pen, layout = ImageDraw.Draw(canvas), TagLayout(boxes, canvas.size)
    for mark, box in zip(marks, boxes.clip(0, np.subtract(canvas.size * 2, 1)), strict=True):
        _outline(pen, box, mark.style)
    tagged = [(row, mark) for row, mark in enumerate(marks) if mark.tag]
    for row, mark in tagged if len(tagged) <= MOST_TAGS else ():
        tag = Tag.of([printable(mark.tag)[:_LONGEST_TAG]], _TEXT_SIZE, mark.style.colour)
        if corner := layout.place(row, tag.size):
            tag.paint(canvas, *corner)
    canvas.save(buffer := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return buffer.getvalue()


def _outline(pen: ImageDraw.ImageDraw, box: Array, style: Style) -> None:
    """Dashes tell the styles apart where their colours cannot."""
    x1, y1, x2, y2 = box.tolist()
    width = min(style.width, max(2, round(min(x2 - x1, y2 - y1) / 8)))
    corners = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)])
    for start, end in pairwise(corners):
        dashes = 1 + round(np.abs(end - start).max() / (2 * _DASH)) * style.dashed
        for dash in np.linspace(start, end, 2 * dashes).reshape(-1, 4):
            pen.line(dash.tolist(), style.colour, width)
