"""Putting masks in the frame that the repairs found for their boxes, and telling mere boxes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.mask_store import MISPLACED, NONE, POLYGONS, RUNS, UNREADABLE, MaskStore
from frcnn_cli.geometry import Array

ROTATED = "rotated boxes replaced by their upright bounds"
_LEFT_OUT = {
    UNREADABLE: "masks that cannot be read left out, and their boxes kept",
    MISPLACED: "masks that do not fit their box or image left out, and their boxes kept",
}
_CORNER_TOLERANCE = 1.5
"""Pixels. Tools round a rectangle's corners, and disagree on whether it includes its ends."""


def in_proportion(sizes: Array, others: Array) -> Array:
    """Whether each of `others` is its `sizes` scaled evenly, to within a pixel."""
    return abs(others[..., ::-1] * sizes / np.maximum(others, 1) - sizes[..., ::-1]).min(-1) <= 1


def place_masks(
    objects: NDArray[np.void],
    sizes: Array,
    frames: Array,
    orientations: Array,
    report: Callable[[str, Array], None],
) -> None:
    """By image: its upright size, the upright size that its boxes were drawn at, and the
    orientation that turned them upright."""
    masks, owners = objects["mask"], objects["image"]
    frames = np.where(orientations[:, None] > 0, frames[:, ::-1], frames)
    sizes = np.where(orientations[:, None] > 0, sizes[:, ::-1], sizes)
    masks["orientation"] = orientations[owners]
    runs = np.flatnonzero(masks["form"] == RUNS)
    own = np.column_stack([masks["width"][runs], masks["height"][runs]])
    fits = (own == frames[owners[runs]]).all(axis=1) | in_proportion(sizes[owners[runs]], own)
    masks["form"][runs[~fits]] = MISPLACED
    for axis, side in enumerate(("width", "height")):
        np.copyto(masks[side], frames[owners, axis], "unsafe", masks["form"] == POLYGONS)
    for form, repair in _LEFT_OUT.items():
        report(repair, owners[masks["form"] == form])
        masks["form"][masks["form"] == form] = NONE


def quadrilaterals(
    objects: NDArray[np.void], stores: Sequence[MaskStore], sizes: Array
) -> Array | None:
    """`[K, 4, 2]` pixels, before any turn; None unless each of the masks has just four corners."""
    masks = objects["mask"]
    if not ((masks["form"] == POLYGONS) & np.isin(masks["length"], (9, 11))).all():
        return None
    corners = np.zeros((len(masks), 5, 2))
    for number in np.unique(masks["store"]):
        own = masks[masks["store"] == number]
        places = np.arange(10) % (own["length"][:, None].astype(int) - 1) + own["start"][:, None]
        corners[masks["store"] == number] = stores[number].points[places].reshape(-1, 5, 2)
    if (corners[:, 0] != corners[:, 4]).any():
        return None
    size = sizes[objects["image"]]
    size = np.where(masks["orientation"][:, None] > 0, size[:, ::-1], size)
    return corners[:, :4] * (size / np.column_stack([masks["width"], masks["height"]]))[:, None]


def are_upright_rectangles(corners: Array) -> bool:
    sides = corners - np.roll(corners, 1, axis=1)
    return bool((abs(sides).min(axis=2) <= _CORNER_TOLERANCE).all())


def are_rectangles(corners: Array) -> bool:
    """At any angle: the diagonals halve each other, and are equally long."""
    gaps = abs(corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]).max(axis=1)
    first, second = np.linalg.norm(corners[:, :2] - corners[:, 2:], axis=2).T
    # A few may have been clipped at the image's edge.
    return bool((np.maximum(gaps, abs(first - second)) <= 2 * _CORNER_TOLERANCE).mean() > 0.9)
