"""Pictures of what selective search found, and of how it got there."""

import numpy as np
from PIL import Image, ImageDraw

from frcnn_cli.geometry import Array
from frcnn_cli.output.colours import class_colour
from frcnn_cli.output.drawing import contact_sheet
from frcnn_cli.proposals.search import STRATEGIES, hierarchies_in

PANELS = 8


def draw_proposals(canvas: Image.Image, boxes: Array) -> Image.Image:
    """Draw on `canvas` itself, the best box on top."""
    pen, line = ImageDraw.Draw(canvas), max(1, round(max(canvas.size) / 400))
    for rank, box in reversed(list(enumerate(boxes.tolist()))):
        pen.rectangle(box, outline=class_colour(rank), width=line)
    return canvas


def draw_hierarchy(image: Image.Image) -> Image.Image:
    """The `single` strategy's regions in their mean colours, from the first ones down to two."""
    ((first_labels, (_, merges)),) = hierarchies_in(image, STRATEGIES["single"], "HSV")
    count, pixels = len(merges) + 1, np.asarray(image)
    owners, done, panels = np.arange(count), 0, []
    for left in np.geomspace(count, min(2, count), PANELS).round().astype(int):
        for kept, absorbed in merges[done : count - left]:
            owners[owners == absorbed] = kept
        labels, done = owners[first_labels], count - left
        sums = [np.bincount(labels.ravel(), band.ravel()) for band in np.moveaxis(pixels, 2, 0)]
        means = np.stack(sums, axis=1) / np.bincount(labels.ravel()).clip(min=1)[:, None]
        panel = means.astype(np.uint8)[labels]
        panel[1:][labels[1:] != labels[:-1]] = panel[:, 1:][labels[:, 1:] != labels[:, :-1]] = 0
        panels.append(Image.fromarray(panel))
    return contact_sheet(panels, columns=4 if image.width <= 4 * image.height else 1)
