"""Boxes and labels on a picture, sized to suit it."""

import colorsys
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from frcnn_cli.console import printable
from frcnn_cli.data.media.images import ImageSource, load_picture
from frcnn_cli.data.media.marks import MARK
from frcnn_cli.detections import Detections
from frcnn_cli.geometry import box_sides
from frcnn_cli.output.fonts import lettering

Colour = tuple[int, int, int]
Rectangle = tuple[float, float, float, float]

_GOLDEN_TURN = (math.sqrt(5) - 1) / 2
_LONGEST_LABEL = 40
_MOST_TAGS_AVOIDED = 200
THUMBNAIL_SIDE = 520


def class_colour(class_id: int) -> Colour:
    """Hues a golden turn apart stay distinct however many classes there are."""
    hue = (0.58 + class_id * _GOLDEN_TURN) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.85, 0.65)[class_id // 8 % 2], 1.0)
    return round(255 * red), round(255 * green), round(255 * blue)


def _ink_on(colour: Colour) -> str:
    return "black" if 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140 else "white"


def draw(image: ImageSource, detections: Detections) -> Image.Image:
    """An upright RGB copy of `image` with `detections` drawn on it."""
    return annotate(load_picture(image).image.copy(), detections)


def annotate(canvas: Image.Image, detections: Detections, scores: bool = True) -> Image.Image:
    """Draw on `canvas` itself."""
    canvas.info["comment"] = MARK  # Pillow writes it into any JPEG.
    pen = ImageDraw.Draw(canvas)
    extent = math.sqrt(canvas.width * canvas.height)
    line, text_size = max(1, round(extent / 220)), max(11, round(extent / 36))
    if detections:
        # Many small objects in a large picture must not vanish under their tags.
        sides = np.sort(box_sides(detections.boxes).max(axis=1))
        # The median, by hand: NumPy's imports its masked arrays, which slows a single photo.
        typical = float(sides[(len(sides) - 1) // 2] + sides[len(sides) // 2]) / 2
        text_size = max(11, round(extent / 150), min(text_size, round(typical / 4)))
        line = max(1, min(line, round(text_size / 6)))
    margin = max(2, text_size // 5)
    for each in reversed(list(detections)):
        pen.rectangle(each.box, outline=class_colour(each.class_id), width=line)

    # The best detections choose their tags' places first, and are painted last.
    tags: list[Rectangle] = []
    texts = []
    for each in detections:
        words = [printable(each.label)[:_LONGEST_LABEL], f" {each.score:.2f}"][: 1 + scores]
        masks = [lettering(word, text_size, text_size + 2 * margin) for word in words]
        size = (sum(mask.width for mask in masks) + 2 * margin, masks[0].height)
        tags.append(_place_tag(each.box, size, canvas.size, tags[:_MOST_TAGS_AVOIDED]))
        texts.append((masks, class_colour(each.class_id)))
    for tag, (masks, colour) in reversed(list(zip(tags, texts, strict=True))):
        pen.rectangle(tag, fill=colour)
        left = round(tag[0]) + margin
        for mask in masks:
            canvas.paste(_ink_on(colour), (left, round(tag[1])), mask)
            left += mask.width
    return canvas


def thumbnail(path: Path, detections: Detections, scores: bool = True) -> Image.Image:
    scale = THUMBNAIL_SIDE / max(detections.width, detections.height)
    size = [max(1, round(side * scale)) for side in (detections.width, detections.height)]
    image = load_picture(path, lambda _: scale).image.resize((size[0], size[1]))
    return annotate(image, replace(detections, boxes=detections.boxes * scale), scores)


def contact_sheet(pictures: Sequence[Image.Image], columns: int = 4) -> Image.Image:
    width, height = (max((each.size[axis] for each in pictures), default=0) + 6 for axis in (0, 1))
    size = (
        width * min(columns, len(pictures) or 1),
        height * (math.ceil(len(pictures) / columns) or 1),
    )
    sheet = Image.new("RGB", size, "white")
    sheet.info["comment"] = MARK
    for number, picture in enumerate(pictures):
        sheet.paste(picture, (number % columns * width, number // columns * height))
    return sheet


def _place_tag(
    box: Rectangle, size: tuple[float, float], canvas: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """The first free place along the box's top and bottom edges that lies in the picture."""
    width, height = size
    left = max(0, min(box[0], canvas[0] - width))
    tops = [top for top in (box[1] - height, box[1], box[3] - height, box[3]) if top >= 0]
    places = [(left, top, left + width, top + height) for top in tops if top + height <= canvas[1]]
    free = (place for place in places if not any(_overlap(place, tag) for tag in taken))
    return next(free, places[0] if places else (left, 0, left + width, height))


def _overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
