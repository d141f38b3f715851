"""Finding small objects in a large image, by detecting in a pyramid of overlapping tiles."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from frcnn_cli.detections import Detections
from frcnn_cli.geometry import box_sides
from frcnn_cli.inference.backends.base import Backend
from frcnn_cli.parallel import ordered_map

SEAM_MARGIN = 0.01
"""A box this close to a seam, as a share of the tile, is probably of a cut object."""
CENTRE_SLACK = 0.05
LEAST_COARSE_SIDE = 0.15
"""Below this share of a coarse tile, an object is left to the finer tiles."""

Span = tuple[int, int, float, float]
"""Along one axis: a tile's start and end, and those of the part that it answers for."""


def detect_tiled(backend: Backend, image: Image.Image) -> Detections:
    """Tiles overlap by half, so an object up to half a tile across lies whole in one of them.

    Larger objects are found at the next level, whose tiles are twice the size.
    """
    config = backend.info.config.input
    sides = (config.long_side, config.short_side)
    width, height = sides if image.width >= image.height else sides[::-1]
    levels = 1 + max(
        0, math.ceil(math.log2(max(image.width / width, image.height / height) / 1.25))
    )
    if levels == 1:
        return backend.detect(image)
    tiles = [
        (level, across, down)
        for level in range(levels)
        for down in _spans(image.height, height << level)
        for across in _spans(image.width, width << level)
    ]
    found = ordered_map(lambda tile: _detect_in(backend, image, *tile), tiles, backend.workers)
    return _merge(list(found), image.size, backend.info.config.output.nms_iou)


def _spans(extent: int, tile: int) -> Iterator[Span]:
    if extent <= 1.25 * tile:
        yield 0, extent, 0, extent
        return
    starts = np.linspace(0, extent - tile, math.ceil(2 * extent / tile) - 1).round().astype(int)
    borders = [0, *((starts[1:] + starts[:-1] + tile) / 2), extent]
    slack = CENTRE_SLACK * tile
    for number, start in enumerate(starts.tolist()):
        yield start, start + tile, borders[number] - slack, borders[number + 1] + slack


def _detect_in(
    backend: Backend, image: Image.Image, level: int, across: Span, down: Span
) -> Detections:
    start, end, own_start, own_end = np.array([across, down]).T
    found = backend.detect(image.crop((across[0], down[0], across[1], down[1])))
    boxes = found.boxes + np.tile(start, 2).astype(np.float32)
    margin, centres = SEAM_MARGIN * (end - start), (boxes[:, :2] + boxes[:, 2:]) / 2
    uncut = ((boxes[:, :2] > start + margin) | (start == 0)) & (
        (boxes[:, 2:] < end - margin) | (end == image.size)
    )
    wanted = (uncut & (centres >= own_start) & (centres <= own_end)).all(axis=1)
    if level:
        wanted &= (box_sides(boxes) >= LEAST_COARSE_SIDE * (end - start)).any(axis=1)
    return replace(found, boxes=boxes)[wanted]


def _merge(tiles: list[Detections], size: tuple[int, int], threshold: float) -> Detections:
    from frcnn_cli.ops.kernels.suppression import survivors  # Only now is numba worth its import.

    merged = replace(Detections.concatenate(tiles), width=size[0], height=size[1], capped=False)
    merged = merged[np.argsort(-merged.scores, kind="stable")]
    keep = np.zeros(len(merged), dtype=bool)
    for class_id in np.unique(merged.class_ids):
        own = merged.class_ids == class_id
        keep[own] = survivors(merged.boxes[own], threshold)
    return merged[keep]
