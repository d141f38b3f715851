"""Selective search: many hierarchies of one picture, pooled into a ranked list of boxes."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from frcnn_cli.data.media.images import MAX_MEGAPIXELS, ImageSource, Picture, Size, load_picture
from frcnn_cli.errors import UsageError
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.machine import usable_cores
from frcnn_cli.ops.kernels.suppression import survivors
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.grouping import Hierarchy, group
from frcnn_cli.proposals.planes import planes_in
from frcnn_cli.proposals.regions import PixelBins
from frcnn_cli.proposals.segmentation import PixelGraph

MOST_PIXELS = 500 * 500
"""The method's sizes are made for VOC's photos; larger ones are searched at this size."""
LEAST_SIDE = 12
"""The paper's 20 loses thin and distant objects. Dropping near copies makes room for them."""


class Strategy(NamedTuple):
    """Every combination gives one hierarchy."""

    spaces: tuple[str, ...]
    similarities: tuple[str, ...]
    scales: tuple[int, ...]
    copy_iou: float = 0.9
    """A box that overlaps a better one by more than this is dropped as a copy."""


STRATEGIES = {
    "single": Strategy(("HSV",), ("CTSF",), (100,)),
    "fast": Strategy(("HSV", "Lab"), ("CTSF", "TSF"), (50, 100)),
    "quality": Strategy(
        ("HSV", "Lab", "rgI", "H", "I"), ("CTSF", "TSF", "F", "S"), (50, 100, 150, 300), 0.95
    ),
}


def selective_search(
    image: ImageSource | Picture,
    mode: str = "fast",
    *,
    seed: int = 0,
    threads: int | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Array:
    """Boxes that may hold objects, likeliest first, as `[R, 4]` floats in the image's pixels."""
    if mode not in STRATEGIES:
        raise UsageError(f"The mode is one of {', '.join(STRATEGIES)}, not '{mode}'.")
    strategy = STRATEGIES[mode]
    small, size = image if isinstance(image, Picture) else load_reduced(image, max_megapixels)
    by_space = ordered_map(
        partial(hierarchies_in, small, strategy), strategy.spaces, threads or usable_cores()
    )
    boxes = _ranked([each.boxes for found in by_space for _, each in found], seed)
    boxes = boxes[(box_sides(boxes) >= np.minimum(LEAST_SIDE, small.size)).all(axis=1)]
    boxes = boxes[survivors(boxes, strategy.copy_iou)]
    return (boxes * np.tile(size, 2) / np.tile(small.size, 2)).astype(np.float32)


def load_reduced(source: ImageSource, max_megapixels: float = MAX_MEGAPIXELS) -> Picture:
    def scale(size: Size) -> float:
        return min(1, math.sqrt(MOST_PIXELS / math.prod(size)))

    image, size = load_picture(source, scale, max_megapixels)
    width, height = (min(MOST_PIXELS, max(1, round(side * scale(size)))) for side in size)
    return Picture(image.resize((width, height), Image.Resampling.BILINEAR), size)


def hierarchies_in(
    image: Image.Image, strategy: Strategy, space: str
) -> list[tuple[Array, Hierarchy]]:
    """Each hierarchy in one colour space, with the map of the regions that it started from."""
    planes = planes_in(space, image)
    graph, bins = PixelGraph(planes), PixelBins(planes)
    found = []
    for k in strategy.scales:
        labels = graph.segment(k)
        regions = bins.describe(labels)
        found += [(labels, group(regions, each)) for each in strategy.similarities]
    return found


def _ranked(hierarchies: list[Array], seed: int) -> Array:
    """By chance times the distance from the last merge, so that large regions do not all lead."""
    boxes = np.concatenate(hierarchies)
    positions = np.concatenate([np.arange(len(each), 0, -1) for each in hierarchies])
    boxes = boxes[np.argsort(positions * np.random.default_rng(seed).random(len(boxes)))]
    _, firsts = np.unique(np.ravel_multi_index(tuple(boxes.T), boxes.max(0) + 1), return_index=True)
    return boxes[np.sort(firsts)]
