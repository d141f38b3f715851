"""Pictures whose values or colours number the objects, read as run lengths."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from frcnn_cli.data.media.images import MAX_MEGAPIXELS, Size, opened
from frcnn_cli.errors import FrcnnError

MOST_VALUES = 20_000
BOUNDARY = 255
"""The value of pixels that belong to no object, in VOC's masks and their like."""


class Region(NamedTuple):
    """The pixels of one value."""

    counts: list[int]
    """COCO's run lengths, not compressed."""
    box: tuple[int, int, int, int]
    area: int


class MaskImage(NamedTuple):
    size: Size
    regions: dict[int, Region]
    """By value, or by colour as 0xRRGGBB. Zero, black and transparent pixels are in none."""
    values: NDArray[np.integer]
    mode: str


def read_values(path: Path) -> tuple[NDArray[np.integer], str]:
    """`[height, width]` in the upright picture, and Pillow's mode for the file."""
    with opened(path) as file:
        if file.width * file.height > MAX_MEGAPIXELS * 1e6:
            raise FrcnnError(f"{path}: above the limit of {MAX_MEGAPIXELS:g} megapixels")
        ImageOps.exif_transpose(file, in_place=True)
        if len(file.getbands()) == 1:
            return np.asarray(file.convert("L") if file.mode == "1" else file), file.mode
        channels = np.asarray(file.convert("RGBA"))
    red, green, blue, alpha = channels.transpose(2, 0, 1)
    if (red == green).all() and (green == blue).all():
        is_cut_out = not red[alpha > 0].any() and not alpha.all()
        return (alpha if is_cut_out else red * (alpha > 0)), "L"
    return (channels.view(">u4")[..., 0] >> 8) * (alpha > 0), "RGB"


def read_mask_image(path: Path) -> MaskImage:
    values, mode = read_values(path)
    regions = regions_of(values, path)
    return MaskImage((values.shape[1], values.shape[0]), regions, values, mode)


def regions_of(values: NDArray[np.integer], path: Path) -> dict[int, Region]:
    """One pass finds the runs of all the values, however many there are."""
    height, flat = len(values), values.T.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    owners = flat[edges[:-1]]
    runs = np.flatnonzero(owners)
    runs = runs[np.argsort(owners[runs], kind="stable")]
    found, firsts = np.unique(owners[runs], return_index=True)
    if len(found) > MOST_VALUES:
        raise FrcnnError(f"{path} has over {MOST_VALUES:,} values, so it is no instance mask.")
    regions = {}
    for value, own in zip(found.tolist(), np.split(runs, firsts[1:]), strict=False):
        starts, stops = edges[own], edges[own + 1]
        (left, top), (right, bottom) = np.divmod(starts, height), np.divmod(stops - 1, height)
        rows = (0, height) if (left < right).any() else (int(top.min()), int(bottom.max()) + 1)
        counts = np.diff(np.column_stack([starts, stops]).ravel(), prepend=0, append=flat.size)
        regions[value] = Region(
            (counts if counts[-1] else counts[:-1]).tolist(),
            (int(left[0]), rows[0], int(right[-1]) + 1, rows[1]),
            int(counts[1::2].sum()),
        )
    return regions
