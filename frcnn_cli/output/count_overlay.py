"""The counting line on a frame, with its totals so far."""

import math
from collections.abc import Mapping

from PIL import Image, ImageDraw

from frcnn_cli.output.tags import LEAST_TEXT_SIZE, Tag

_COLOUR = (255, 255, 255)


def draw_line(
    canvas: Image.Image, line: tuple[float, ...], totals: Mapping[str, int] | None
) -> None:
    """`totals`, by direction, go beside the line's first end."""
    extent, pen = math.sqrt(canvas.width * canvas.height), ImageDraw.Draw(canvas)
    width = max(1, round(extent / 300))
    pen.line(line, "black", width + 2)
    pen.line(line, _COLOUR, width)
    if totals:
        words = [f" {direction} {count} " for direction, count in totals.items()]
        tag = Tag.of(words, max(LEAST_TEXT_SIZE, round(extent / 40)), _COLOUR)
        ends = zip(line[:2], canvas.size, tag.size, strict=True)
        tag.paint(canvas, *(max(0, min(round(at), whole - own)) for at, whole, own in ends))
