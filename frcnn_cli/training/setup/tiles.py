"""What a run must plan and record for tiles. Imports no torch."""

import math
from dataclasses import replace

import numpy as np

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.inference.tile_grid import pyramid
from frcnn_cli.models.config import InputConfig
from frcnn_cli.models.io.info import ObjectSizes, Tiling

LEAST_OVERLAP, MOST_OVERLAP = 0.25, 0.5


def choose_tiling(config: InputConfig, train: Dataset) -> Tiling:
    """Tiles of the model's input size, which overlap by enough to hold nine objects in ten."""
    side = np.percentile(box_sides(train.objects["box"]).max(axis=1), 90)
    overlap = np.clip(side / config.short_side, LEAST_OVERLAP, MOST_OVERLAP)
    return Tiling((config.long_side, config.short_side), round(float(overlap), 2))


def object_sizes(config: InputConfig, train: Dataset) -> ObjectSizes:
    """For a model that sees `train`'s images whole."""
    scales, objects = np.array([*map(config.scale_for, train.sizes.tolist())]), train.objects
    sides = np.sqrt(box_sides(objects["box"]).prod(axis=1)) * scales[objects["image"]]
    ends = np.cumsum(train.box_counts())[:-1]
    by_class = np.split(sides[np.argsort(objects["label"], kind="stable")], ends)
    return ObjectSizes(
        float(f"{np.percentile(scales, 5):.3g}"),
        max(1.0, round(float(np.percentile(sides, 10)), 1)),
        tuple(round(float(np.median(each)), 1) if len(each) else 0.0 for each in by_class),
    )


def finest_tiles(dataset: Dataset, tiling: Tiling) -> Array:
    """`[N, 2]`: the size of each image's smallest tiles."""
    sizes, which = np.unique(dataset.sizes, axis=0, return_inverse=True)
    return np.array([pyramid(size, tiling)[0].size for size in sizes.tolist()])[which]


def tiles_to_cover(dataset: Dataset, tiling: Tiling) -> Array:
    """About how many tiles have each image's area."""
    return np.round(dataset.sizes.prod(axis=1) / math.prod(tiling.sides)).clip(min=1).astype(int)


def tiles_to_detect(dataset: Dataset, tiling: Tiling) -> Array:
    """How many runs of the model each image takes."""
    levels = (pyramid(size, tiling) for size in dataset.sizes.tolist())
    return np.array([sum(len(at.lefts) * len(at.tops) for at in each) for each in levels], int)


def as_tiles(dataset: Dataset, tiling: Tiling) -> Dataset:
    """The tiles that hold objects, as if each were an image: for sizes and counts, not pixels."""
    objects, sizes = dataset.objects.copy(), finest_tiles(dataset, tiling)
    cells = (objects["box"][:, :2] + objects["box"][:, 2:]) / 2 // sizes[objects["image"]]
    tiles, objects["image"] = np.unique(
        np.column_stack([objects["image"], cells.astype(int)]), axis=0, return_inverse=True
    )
    images = tiles[:, 0]
    return replace(
        dataset,
        ids=dataset.ids[images],
        paths=dataset.paths[images],
        sizes=sizes[images],
        objects=objects[np.argsort(objects["image"], kind="stable")],
        fingerprints=dataset.fingerprints[:0],
    )
