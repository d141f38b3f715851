"""Masks, boxes and tags on a picture, sized to suit it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from frcnn_cli.data.media.images import ImageSource, load_picture
from frcnn_cli.data.media.marks import MARK
from frcnn_cli.detections import RUN_LENGTHS, Detections
from frcnn_cli.errors import UsageError
from frcnn_cli.geometry import box_sides
from frcnn_cli.masks import MaskPatch, encode
from frcnn_cli.output.colours import Colour, class_colours
from frcnn_cli.output.tags import LEAST_TEXT_SIZE, draw_tags

THUMBNAIL_SIDE = 520
WIDEST_LINE = 100
_MASK_OPACITY = 100


def check_line_width(width: int | None) -> None:
    if width is not None and width not in range(WIDEST_LINE + 1):
        raise UsageError(f"--line-width takes a whole number from 0 to {WIDEST_LINE}.")


def draw(
    image: ImageSource,
    detections: Detections,
    *,
    labels: bool = True,
    line_width: int | None = None,
) -> Image.Image:
    """An upright RGB copy of `image` with `detections`, and any masks of theirs, drawn on it.

    Without `labels` it has no text. By default the lines suit the picture and its objects.
    """
    check_line_width(line_width)
    canvas = load_picture(image).image.copy()
    return annotate(canvas, detections, labels=labels, line_width=line_width)


def annotate(
    canvas: Image.Image,
    detections: Detections,
    scores: bool = True,
    *,
    labels: bool = True,
    line_width: int | None = None,
) -> Image.Image:
    """Draw on `canvas` itself. A `line_width` of 0 leaves the boxes out."""
    canvas.info["comment"] = MARK  # Pillow writes it into any JPEG.
    if not detections:
        return canvas
    line, text_size = _line_and_text_size(canvas, detections)
    palette, worst_first = class_colours(tuple(detections.classes)), detections[::-1]
    colours = [palette[class_id] for class_id in worst_first.class_ids]
    for patch, colour in zip(worst_first.mask_patches(), colours, strict=True):
        if patch and patch.pixels.size:
            paint_mask(canvas, patch, colour, max(1, line // 2))
    pen, width = ImageDraw.Draw(canvas), line if line_width is None else line_width
    for box, colour in zip(worst_first.boxes.tolist(), colours, strict=True):
        pen.rectangle(box, outline=colour, width=width)
    if labels:
        draw_tags(canvas, detections, text_size, scores)
    return canvas


def _line_and_text_size(canvas: Image.Image, detections: Detections) -> tuple[int, int]:
    extent = math.sqrt(canvas.width * canvas.height)
    sides = np.sort(box_sides(detections.boxes).max(axis=1))
    # The median, by hand: NumPy's imports its masked arrays, which slows a single photo.
    typical = float(sides[(len(sides) - 1) // 2] + sides[len(sides) // 2]) / 2
    text_size = round(max(LEAST_TEXT_SIZE, extent / 150, min(extent / 36, typical / 4)))
    return max(1, round(min(extent / 220, text_size / 6))), text_size


def paint_mask(canvas: Image.Image, patch: MaskPatch, colour: Colour, edge: int) -> None:
    """A tint with a solid edge, which parts neighbours of one class."""
    padded, far = np.pad(patch.pixels, edge), 2 * edge
    inner = padded[edge:-edge, :-far] & padded[edge:-edge, far:]
    inner &= padded[:-far, edge:-edge] & padded[far:, edge:-edge]
    alpha = patch.pixels * (np.uint8(255) - inner * np.uint8(255 - _MASK_OPACITY))
    canvas.paste(colour, (patch.x, patch.y), Image.fromarray(alpha))


def rescaled(detections: Detections, size: tuple[int, int]) -> Detections:
    """The same detections, masks included, in a copy of their image at another size."""
    scale, extras = np.divide(size, (detections.width, detections.height)), dict(detections.extras)
    if RUN_LENGTHS in extras:
        # The old pixel under the middle of each new one.
        across, down = (
            ((np.arange(size[axis]) + 0.5) / scale[axis]).astype(int) for axis in (0, 1)
        )

        def sampled(patch: MaskPatch) -> str:
            (top, bottom), (left, right) = (
                np.searchsorted(old, (span.start, span.stop)).tolist()
                for old, span in zip((down, across), patch.window, strict=True)
            )
            picked = np.ix_(down[top:bottom] - patch.y, across[left:right] - patch.x)
            return encode(MaskPatch(left, top, patch.pixels[picked]), size)

        masks = [patch and sampled(patch) for patch in detections.mask_patches()]
        extras[RUN_LENGTHS] = np.array(masks, dtype=object)
    boxes = detections.boxes * np.tile(scale, 2)
    return replace(detections, boxes=boxes, width=size[0], height=size[1], extras=extras)


def thumbnail(path: Path, detections: Detections, scores: bool = True) -> Image.Image:
    scale = THUMBNAIL_SIDE / max(detections.width, detections.height)
    size = [max(1, round(side * scale)) for side in (detections.width, detections.height)]
    image = load_picture(path, lambda _: scale).image.resize((size[0], size[1]))
    return annotate(image, rescaled(detections, image.size), scores)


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
