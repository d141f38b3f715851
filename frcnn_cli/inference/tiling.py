"""Finding small objects in a large image, by detecting in a pyramid of overlapping tiles."""

from dataclasses import replace

import numpy as np
from PIL import Image

from frcnn_cli.data.media.images import Size
from frcnn_cli.detections import Detections
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend
from frcnn_cli.inference.scale_fusion import fuse, level_weights
from frcnn_cli.inference.tile_grid import Level, pyramid
from frcnn_cli.models.io.info import Tiling
from frcnn_cli.parallel import ordered_map

SEAM_MARGIN = 0.01
"""A box this close to a seam, as a share of the tile, is probably of a cut object."""
CENTRE_SLACK = 0.05
"""How far a tile answers for boxes that lie nearer its neighbour's middle, as a share of it."""


def detect_tiled(backend: Backend, image: Image.Image) -> Detections:
    """An object no larger than the tiles' overlap lies whole in one of them.

    Larger ones do at some later level, whose tiles are twice the size of the one before.
    """
    info, config = backend.info, backend.info.config
    levels = pyramid(
        image.size, info.tile or Tiling((config.input.long_side, config.input.short_side))
    )
    if len(levels) == 1:
        return backend.detect(image)
    tiles = [(number, tile) for number, level in enumerate(levels) for tile in level.tiles]
    parts = list(
        ordered_map(
            lambda at: _detect_in(backend, image, levels[at[0]], at[1]), tiles, backend.workers
        )
    )
    found = replace(
        Detections.concatenate(parts), width=image.width, height=image.height, capped=False
    )
    found_at = np.repeat([number for number, _ in tiles], [len(part) for part in parts])

    nearest = [level.nearest_tiles(_centres(found.boxes)) for level in levels]
    whole = np.column_stack([_is_uncut(found.boxes, each, image.size) for each in nearest])
    whole[np.arange(len(found)), found_at] = True
    scales = np.array([config.input.scale_for(level.size) for level in levels])
    fused = fuse(found, found_at, level_weights(found, scales, whole, info), config.output.nms_iou)
    return fused[fused.scores > config.output.score_threshold]


def _detect_in(
    backend: Backend, image: Image.Image, level: Level, tile: tuple[int, int, int, int]
) -> Detections:
    """The uncut boxes around the tile's middle, in the image's pixels."""
    found, bounds = backend.detect(image.crop(tile)), np.array(tile)
    boxes = found.boxes + np.tile(bounds[:2], 2).astype(np.float32)
    centres, slack = _centres(boxes), CENTRE_SLACK * np.array(level.size)
    nudged = centres + (_centres(bounds) - centres).clip(-slack, slack)
    is_own = (level.nearest_tiles(nudged) == bounds).all(axis=1)
    return replace(found, boxes=boxes)[is_own & _is_uncut(boxes, bounds, image.size)]


def _centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _is_uncut(boxes: Array, tiles: Array, size: Size) -> Array:
    """Whether each box keeps clear of its tile's seams. The image's own edges are none."""
    start, end = tiles[..., :2], tiles[..., 2:]
    margin = SEAM_MARGIN * (end - start)
    clear = ((boxes[:, :2] > start + margin) | (start == 0)) & (
        (boxes[:, 2:] < end - margin) | (end == size)
    )
    return clear.all(axis=1)
