"""Large images in small JPEG blocks on disk, so that a crop decodes only those that it touches."""

import io
import math
import struct
from itertools import accumulate, product
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from frcnn_cli.data.media.images import Size, load_picture
from frcnn_cli.files import write_file
from frcnn_cli.geometry import Array

BLOCK = 256
_JPEG = {"format": "JPEG", "quality": 95, "subsampling": 0}
_OFFSET = struct.Struct("<Q")


class BlockRaster:
    """An image of `size`, read at the smallest halving that keeps `scale` of its resolution.

    `store` is written on first use: each block's offset and then the blocks, row by row, for the
    image and for each of its halvings.
    """

    def __init__(self, store: Path, size: Size, path: Path, scale: float) -> None:
        if not store.exists():
            write_file(store, _packed(load_picture(path).image), durable=False)
        extents = _halvings(size)
        level = min(max(0, math.floor(-math.log2(scale))), len(extents) - 1)
        self.size, self.extent, self._store = size, extents[level], store
        self._first = sum(math.prod(_grid(each)) for each in extents[:level])

    def resized(self, size: Size, part: Array) -> Image.Image:
        corners = part.reshape(2, 2)
        reach = 1 + (corners[1] - corners[0]) / size  # The filter's, beyond the part.
        low = (corners[0] - reach).clip(min=0).astype(int) // BLOCK
        high = np.ceil(np.minimum(corners[1] + reach, self.extent) / BLOCK).astype(int)
        joined = Image.new("RGB", (np.minimum(high * BLOCK, self.extent) - low * BLOCK).tolist())
        with self._store.open("rb") as file:
            for row, column in product(range(low[1], high[1]), range(low[0], high[0])):
                block = _read(file, self._first + row * _grid(self.extent)[0] + column)
                joined.paste(block, (((column, row) - low) * BLOCK).tolist())
        within = (corners - low * BLOCK).flatten().tolist()
        return joined.resize(size, Image.Resampling.BILINEAR, tuple(within))


def _grid(size: Size) -> Size:
    return math.ceil(size[0] / BLOCK), math.ceil(size[1] / BLOCK)


def _halvings(size: Size) -> list[Size]:
    half = math.ceil(size[0] / 2), math.ceil(size[1] / 2)
    return [size, *(_halvings(half) if max(size) > 2 * BLOCK else [])]


def _packed(image: Image.Image) -> bytes:
    blocks = []
    for width, height in _halvings(image.size):
        if image.size != (width, height):
            # Only an even size halves exactly by averaging pairs, which is the quick way.
            is_even = image.size == (2 * width, 2 * height)
            bilinear = Image.Resampling.BILINEAR
            image = image.reduce(2) if is_even else image.resize((width, height), bilinear)
        for y, x in product(range(0, height, BLOCK), range(0, width, BLOCK)):
            block = image.crop((x, y, min(x + BLOCK, width), min(y + BLOCK, height)))
            block.info.clear()
            block.save(encoded := io.BytesIO(), **_JPEG)  # type: ignore[arg-type]
            blocks.append(encoded.getvalue())
    offsets = accumulate(map(len, blocks), initial=_OFFSET.size * (len(blocks) + 1))
    return b"".join([*map(_OFFSET.pack, offsets), *blocks])


def _read(file: BinaryIO, number: int) -> Image.Image:
    file.seek(number * _OFFSET.size)
    (start,), (end,) = _OFFSET.iter_unpack(file.read(2 * _OFFSET.size))
    file.seek(start)
    return Image.open(io.BytesIO(file.read(end - start)), formats=["JPEG"])
