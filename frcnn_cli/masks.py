"""Instance masks in NumPy: pasting a model's into an image, and COCO's run lengths."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.geometry import Array

Size = tuple[int, int]
"""Width and height."""


class MaskPatch(NamedTuple):
    """The part of an image that holds a mask, so that work grows with the object's area alone."""

    x: int
    y: int
    pixels: NDArray[np.bool_]  # [h, w]

    @property
    def window(self) -> tuple[slice, slice]:
        """Its rows and columns in the image."""
        height, width = self.pixels.shape
        return slice(self.y, self.y + height), slice(self.x, self.x + width)

    def whole(self, size: Size) -> NDArray[np.bool_]:
        mask = np.zeros(size[::-1], dtype=bool)
        mask[self.window] = self.pixels
        return mask


def paste(probabilities: Array, box: Array, size: Size, snapped: bool = False) -> MaskPatch:
    """Stretch `[M, M]` probabilities over their box, and keep the pixels above a half.

    `snapped` first moves the box out to whole pixels, as Detectron and torchvision do.
    """
    cells = len(probabilities)
    low, high = np.asarray(box, dtype=np.float32).reshape(2, 2)
    if snapped:
        centre, reach = (low + high) / 2, (high - low) / 2 * np.float32((cells + 2) / cells)
        low, high = np.trunc(centre - reach), np.trunc(centre + reach) + 1
        cell = (high - low) / (cells + 2)
        low, high = low + cell, high - cell
    first = np.clip(np.floor(low), 0, size).astype(int)
    last = np.clip(np.ceil(high), first, size).astype(int)
    across, down = (
        _bilinear_weights(np.arange(first[axis], last[axis]), low[axis], high[axis], cells)
        for axis in (0, 1)
    )
    return MaskPatch(int(first[0]), int(first[1]), down @ probabilities @ across.T > 0.5)


def _bilinear_weights(pixels: Array, low: float, high: float, cells: int) -> Array:
    """`[pixels, cells]`, for cells that span `low` to `high`, with zeros beyond them."""
    places = (pixels + 0.5 - low) * (cells / max(high - low, 1e-6)) - 0.5
    return (1 - np.abs(places[:, None] - np.arange(cells))).clip(min=0).astype(np.float32)


def encode(patch: MaskPatch, size: Size) -> str:
    """COCO's compressed run lengths, which go down each column in turn."""
    from hotcoco import mask

    width, height = size
    columns = np.zeros((patch.pixels.shape[1], patch.pixels.shape[0] + 2), dtype=bool)
    columns[:, 1:-1] = patch.pixels.T
    x, y = np.nonzero(columns[:, 1:] != columns[:, :-1])
    # A run that ends a column and one that starts the next are the same run.
    changes, times = np.unique((x + patch.x) * height + y + patch.y, return_counts=True)
    changes = changes[(times == 1) & (changes < width * height)]
    counts = np.diff(changes, prepend=0, append=width * height).tolist()
    encoded = mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return encoded["counts"].decode()  # type: ignore[call-overload]


def decode(run_lengths: str, size: Size) -> MaskPatch:
    """The inverse of `encode`, cut to the mask's bounds."""
    from hotcoco import mask

    encoded = {"size": [size[1], size[0]], "counts": run_lengths}
    x, y, width, height = map(int, mask.toBbox(encoded))
    if not width * height:
        return MaskPatch(0, 0, np.zeros((0, 0), dtype=bool))
    # Only the object's own cells are filled, whatever the size of the image.
    ends = np.cumsum(_counts(run_lengths))
    column, row = np.divmod(ends, size[1])
    places = (column - x) * height + (row - y).clip(0, height)
    runs = np.diff(places.clip(0, width * height), prepend=0, append=width * height)
    filled = np.arange(len(runs)) % 2 == 1
    return MaskPatch(x, y, np.repeat(filled, runs).reshape(width, height).T)


def _counts(run_lengths: str) -> Array:
    """The numbers in COCO's string: signed, in groups of 5 bits, from the fourth on as changes."""
    codes = np.frombuffer(run_lengths.encode(), np.uint8).astype(np.int64) - ord("0")
    lasts = np.flatnonzero(codes & 32 == 0)
    firsts = np.append(0, lasts[:-1] + 1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(firsts, lasts - firsts + 1))
    groups = codes & 31
    groups[lasts] -= (groups[lasts] & 16) << 1
    counts = np.add.reduceat(groups << shifts, firsts)
    for start in (1, 2):
        counts[start::2] = counts[start::2].cumsum()
    return counts
