"""How a training image is put before the model: whole, or a tile at a time."""

from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from frcnn_cli.data.augment import Raster, RasterOpener, WholeRaster
from frcnn_cli.data.block_store import BlockRaster
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.inference.tile_grid import pyramid
from frcnn_cli.models.config import InputConfig
from frcnn_cli.models.io.info import Tiling
from frcnn_cli.training.setup.tiles import finest_tiles, tiles_to_cover

ANYWHERE = 0.15
"""The share of tiles that lie at any place and level. The rest each hold a chosen object."""
LEAST_FOCUS_SIDE = 16
"""In the model's pixels. An object is not chosen at a coarse level that shows it smaller."""
LEAST_COARSE_SIDE = 4
"""A coarse tile may hold thousands of objects smaller than this, which no model could find."""
MOST_TILES_DECODED = 3
"""An image of more tiles' area than this is read in blocks."""


class Shot(NamedTuple):
    scale: Array
    """Across and down."""
    open_raster: RasterOpener = WholeRaster
    focus: Array | None = None
    """A box of the image that the view must hold."""
    least_side: float | None = None
    """If given, an object that shows no larger than this is left out of the view's targets."""


class Framing(Protocol):
    repeats: Array
    """How often an epoch shows each image."""
    resized: Array
    """`[N, 2]`: the size at which the model usually gets each image, or a tile of it."""

    def shot(self, image: int, rng: np.random.Generator) -> Shot: ...


class WholeImages:
    def __init__(self, dataset: Dataset, config: InputConfig) -> None:
        self._scales = np.array([config.axis_scales(size) for size in dataset.sizes.tolist()])
        self.repeats = np.ones(len(dataset), int)
        self.resized = dataset.sizes * self._scales

    def shot(self, image: int, rng: np.random.Generator) -> Shot:
        return Shot(self._scales[image])


class Tiles:
    """At the scales that detection will use: mostly the image's own, and coarser ones too.

    `folder` takes the blocks of large images.
    """

    def __init__(self, dataset: Dataset, config: InputConfig, tiling: Tiling, folder: Path) -> None:
        self._dataset, self._config, self._tiling, self._folder = dataset, config, tiling, folder
        self.repeats = tiles_to_cover(dataset, tiling)
        sizes = finest_tiles(dataset, tiling).tolist()
        self.resized = np.array([config.resized(*size) for size in sizes])

    def shot(self, image: int, rng: np.random.Generator) -> Shot:
        width, height = self._dataset.sizes[image].tolist()
        tiles = [level.size for level in pyramid((width, height), self._tiling)]
        scales = np.array([self._config.axis_scales(size) for size in tiles])
        objects = self._dataset.objects_in(image)
        objects = objects[~objects["crowd"]]
        if not len(objects) or rng.random() < ANYWHERE:
            level, focus = int(rng.integers(len(tiles))), None
        else:
            # By class first, so that a rare class is not lost among a common one.
            label = rng.choice(np.unique(objects["label"]))
            focus = rng.choice(objects["box"][objects["label"] == label])
            finest = int((box_sides(focus) <= tiles).all(axis=1).argmax())
            suited = ((scales[finest:] * box_sides(focus)).max(axis=1) >= LEAST_FOCUS_SIDE).sum()
            level = finest + min(rng.geometric(0.5), max(1, suited)) - 1
        least_side = LEAST_COARSE_SIDE if level else 0
        return Shot(scales[level], partial(self._open, image), focus, least_side)

    def _open(self, image: int, path: Path, scale: float) -> Raster:
        if self.repeats[image] <= MOST_TILES_DECODED:
            return WholeRaster(path, scale)
        width, height = self._dataset.sizes[image].tolist()
        return BlockRaster(self._folder / str(image), (width, height), path, scale)
