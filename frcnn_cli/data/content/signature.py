"""Telling copies by 40 bytes: the picture's sketch, and a sketch of where its boxes lie.

The pixels of a fixed camera's photos can differ less than a JPEG does from its original, so a
likeness counts only where the boxes agree too, or where no other picture comes near it.

Model files hold signatures, so a change to how they are made needs a new model format.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import VOC_CLASSES, class_key, match_classes
from frcnn_cli.data.content.neighbours import nearest
from frcnn_cli.data.content.sketch import SKETCH_LENGTH, UNIT
from frcnn_cli.data.dataset import Dataset

LAYOUT_LENGTH = 8
PICTURE, LAYOUT = slice(SKETCH_LENGTH), slice(SKETCH_LENGTH, None)
CROWD = 7
"""So many like pictures are a scene that recurs, and not copies of one photo."""
SAME_SCENE, OTHER_SCENE = 0.45, 0.6
"""Unrelated pictures are about 1 apart; saving again moves one by 0.01 to 0.03."""
_RESAVED, _RETOUCHED = 0.05, (0.13, 0.35)
_SAME_BOXES, _ONE_LAYOUT, _ROUNDED_BOXES = 0.04, 0.06, 0.1
_WAVES = np.array(
    [
        [23, 19, 7, -13, -25, 29, 14, -9],
        [5, 16, 27, 22, 11, -17, 31, 18],
        [7, -4, 9, 3, -8, -2, 5, -10],
        [-3, 9, 4, -8, -5, 10, -7, -1],
    ],
    np.float32,
)
"""Radians to a side of the picture, for a box's centre x and y, width and height."""


class Spacing(NamedTuple):
    """How far each picture, and its layout, is from the `CROWD`th nearest."""

    picture: NDArray[np.float32]
    layout: NDArray[np.float32]

    def at(self, images: NDArray[np.int64]) -> "Spacing":
        return Spacing(self.picture[images], self.layout[images])

    def singles_out(self, apart: NDArray[np.float32], moved: NDArray | float) -> NDArray[np.bool_]:
        """Whether like boxes mean anything. On a conveyor belt every photo may have the same."""
        is_rare = (self.picture > OTHER_SCENE) | (self.layout > np.maximum(8 * moved, 0.15))
        is_repeat = np.where(
            self.layout < _ONE_LAYOUT, apart < 0.04, (apart < 0.02) & (moved < 0.015)
        )
        return is_rare | is_repeat | (apart < 0.25 * self.picture)


def relative_boxes(dataset: Dataset) -> NDArray[np.float32]:
    sides = np.tile(dataset.sizes, 2).clip(min=1)[dataset.objects["image"]]
    return (dataset.objects["box"] / sides).astype(np.float32)


def class_codes(dataset: Dataset) -> NDArray[np.int64]:
    """Each object's class as a number that its name fixes."""
    in_voc = zip(dataset.classes, match_classes(dataset.classes, VOC_CLASSES), strict=True)
    names = (class_key(name) if at < 0 else VOC_CLASSES[at] for name, at in in_voc)
    codes = [zlib.crc32(name.encode(errors="replace")) for name in names]
    return np.array(codes, np.int64)[dataset.objects["label"]]


def signatures(dataset: Dataset) -> NDArray[np.int8]:
    """`[N, 40]`. An image that was not decoded has a blank sketch, which matches nothing."""
    return np.hstack([dataset.fingerprints["sketch"], _layouts(dataset)])


def _layouts(dataset: Dataset) -> NDArray[np.int8]:
    """Fourier features of the boxes, summed. Flips and turns leave them as they are."""
    counts = np.bincount(dataset.objects["image"], minlength=len(dataset))
    left, top, right, bottom = relative_boxes(dataset).T
    folded = np.c_[abs(left + right - 1) / 2, abs(top + bottom - 1) / 2, right - left, bottom - top]
    codes = class_codes(dataset)[:, None] >> 4 * np.arange(LAYOUT_LENGTH) & 15
    phases = codes.astype(np.float32) * np.float32(2 * np.pi / 16)
    features = sum(np.cos(folded @ waves + phases) for waves in (_WAVES, _WAVES[[1, 0, 3, 2]]))
    sums = np.add.reduceat(features, (np.cumsum(counts) - counts)[counts > 0], dtype=float)
    layouts = np.full((len(dataset), LAYOUT_LENGTH), -127, np.int8)
    layouts[counts > 0] = np.rint(sums / np.sqrt(4 * counts[counts > 0, None]) * UNIT).clip(
        -127, 127
    )
    return layouts


def distance(one: NDArray[np.int8], other: NDArray[np.int8]) -> NDArray[np.float32]:
    gaps = np.subtract(one, other, dtype=np.float32)
    return np.sqrt(np.einsum("...i,...i", gaps, gaps) / gaps.shape[-1]) / UNIT


def look_around(
    queries: NDArray[np.int8], base: NDArray[np.int8], skip: int = 0
) -> tuple[NDArray[np.int64], Spacing]:
    """Each query's nearest `[Q, 2, CROWD]` in `base`, by picture and by whole signature.

    `skip` is 1 where the queries are part of the base, and so each finds itself first.
    """
    found, reaches = [], []
    for searched, measured in ((PICTURE, PICTURE), (slice(None), LAYOUT)):
        rows = nearest(queries[:, searched], base[:, searched], CROWD + skip)
        gaps = distance(queries[:, None, measured], base[rows, measured])
        reaches.append(np.where(rows < 0, 1, gaps).max(axis=1))
        found.append(rows)
    # A dozen copies of one photo are no recurring scene: look five times as far before saying so.
    heaped = np.flatnonzero((reaches[0] < _RETOUCHED[1]) & (reaches[1] < _ONE_LAYOUT))
    sketches, sample = queries[heaped, PICTURE], base[::5, PICTURE]
    beyond = distance(sketches[:, None], sample[nearest(sketches, sample, CROWD)]).max(axis=1)
    reaches[0][heaped] = np.where(beyond > OTHER_SCENE, beyond, reaches[0][heaped])
    return np.stack(found, axis=1), Spacing(*reaches)


def are_copies(
    one: NDArray[np.int8], other: NDArray[np.int8], spacing: Spacing
) -> NDArray[np.bool_]:
    """Whether each pair is one photo: resized, saved again, flipped, turned or recoloured."""
    apart = distance(one[:, PICTURE], other[:, PICTURE])
    moved = distance(one[:, LAYOUT], other[:, LAYOUT])
    whatever_the_boxes = apart.clip(min=0.01) < (0.1 * spacing.picture).clip(max=_RESAVED)
    alike = apart <= (0.8 * spacing.picture).clip(*_RETOUCHED)
    alike &= moved <= np.where(apart < 0.25 * spacing.picture, _ROUNDED_BOXES, _SAME_BOXES)
    is_blank = ~one[:, PICTURE].any(axis=1)
    return ~is_blank & (whatever_the_boxes | (alike & spacing.singles_out(apart, moved)))


def find_originals(queries: NDArray[np.int8], base: NDArray[np.int8]) -> NDArray[np.int64]:
    """The nearest row of `base` that each query is a copy of, the first of equals; else -1."""
    found, spacing = look_around(queries, base)
    originals, least = np.full(len(queries), -1), np.full(len(queries), np.inf)
    for rows in np.sort(found.reshape(len(queries), -1)).T:
        gaps = distance(queries, base[rows])
        better = (rows >= 0) & (gaps < least) & are_copies(queries, base[rows], spacing)
        originals[better], least[better] = rows[better], gaps[better]
    return originals
