"""A set's masks as polygons and run lengths in two flat arrays, rasterised only when asked for."""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.geometry import Array
from frcnn_cli.masks import MaskPatch, Size, encode

NONE, POLYGONS, RUNS, UNREADABLE, MISPLACED = range(5)
"""A mask's forms. The last two are a reader's verdicts, which the repairs report and remove."""

MASK = np.dtype(
    [
        ("form", np.uint8),
        ("store", np.uint32),
        ("start", np.int64),
        ("length", np.uint32),
        ("width", np.int32),
        ("height", np.int32),
        ("orientation", np.uint8),
    ]
)
"""Where a mask is stored; the size of the frame that it was drawn in, which is stretched over the
image; and the EXIF orientation that turns that frame upright, or 0."""
MaskRecord = tuple[int, int, int, int, int, int, int]

_STEPS_PER_PIXEL = 5
"""COCO's rasteriser first rounds each corner to this grid."""
_FRACTION_DECIMALS = 7
_FARTHEST = 1e7
_BATCH_BYTES = 1 << 17
_TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def no_mask(form: int = NONE) -> MaskRecord:
    return form, 0, 0, 0, 0, 0, 0


class MaskStore(NamedTuple):
    points: NDArray[np.float32]
    """x and y in turn, with a NaN after each polygon."""
    text: NDArray[np.uint8]
    """COCO's compressed run lengths."""

    def polygons(self, mask: np.void) -> list[Array]:
        """Each `[P, 2]`, in the mask's own frame."""
        start = int(mask["start"])
        values = self.points[start : start + int(mask["length"])].astype(float)
        # This gives back a fraction's written digits, which float32 only comes near.
        values = values.round(_FRACTION_DECIMALS)
        ends = np.flatnonzero(np.isnan(values)).tolist()
        return [values[a + 1 : b].reshape(-1, 2) for a, b in zip([-1, *ends], ends, strict=False)]

    def run_lengths(self, mask: np.void, size: Size) -> str:
        """In the upright image of this size."""
        from hotcoco import mask as coco

        _, _, start, length, *frame, orientation = mask.item()
        width, height = size[::-1] if orientation else size
        if mask["form"] == POLYGONS:
            scale = np.divide((width, height), frame)
            counts = rasterise([part * scale for part in self.polygons(mask)], (width, height))
            frame = [width, height]
        else:
            counts = self.text[start : start + length].tobytes().decode()
        if frame == [width, height] and not orientation:
            return counts
        pixels = Image.fromarray(coco.decode({"size": frame[::-1], "counts": counts}))
        pixels = pixels.resize((width, height), Image.Resampling.NEAREST)
        pixels = pixels.transpose(_TURNS[orientation]) if orientation else pixels
        return encode(MaskPatch(0, 0, np.asarray(pixels, bool)), size)


def rasterise(polygons: Iterable[Array], size: Size) -> str:
    """The run lengths of their union, pixel for pixel as pycocotools gives them."""
    from hotcoco import mask as coco

    parts = coco.frPyObjects([part.ravel().tolist() for part in polygons], size[1], size[0])
    return coco.merge(parts)["counts"].decode()  # type: ignore[arg-type]


class MaskCollector:
    """Takes a reader's masks one by one, and gives a `MASK` record for each."""

    def __init__(self, relative: bool = False) -> None:
        self._relative = relative
        self._pending, self._points, self._text = bytearray(), bytearray(), bytearray()
        self._count = 0

    def add_polygons(self, parts: Iterable[list[float]]) -> MaskRecord:
        """Each part is x and y in turn. One of under three points covers nothing."""
        start, form = self._count, NONE
        for part in parts:
            if len(part) >= 6 and len(part) % 2 == 0:
                self._pending += struct.pack(f"{len(part) + 1}d", *part, math.nan)
                self._count += len(part) + 1
            elif part:
                form = UNREADABLE
        if len(self._pending) > _BATCH_BYTES:
            self._flush()
        length = self._count - start
        return POLYGONS if length else form, 0, start, length, 0, 0, 0

    def add_table(self, polygons: Array) -> NDArray[np.void]:
        """Many masks at once, each one polygon in a row of `[K, 2 * P]`."""
        self._flush()
        masks, length = np.zeros(len(polygons), MASK), polygons.shape[1] + 1
        masks["form"], masks["length"] = POLYGONS, length
        masks["start"] = self._count + length * np.arange(len(polygons))
        self._count += length * len(polygons)
        self._pack(np.pad(polygons, ((0, 0), (0, 1)), constant_values=math.nan).ravel())
        return masks

    def add_runs(self, counts: str | Sequence[int], size: Size) -> MaskRecord:
        """COCO's run lengths, compressed or not."""
        from hotcoco import mask as coco

        width, height = size
        if not (min(size) > 0 and width * height < 2**31):
            return no_mask(UNREADABLE)
        try:
            if not isinstance(counts, str):
                runs = {"size": [height, width], "counts": counts}
                counts = coco.frPyObjects(runs, height, width)["counts"].decode()  # type: ignore[call-overload]
            coco.area({"size": [height, width], "counts": counts})
        except (ValueError, OverflowError, TypeError):
            return no_mask(UNREADABLE)
        start = len(self._text)
        self._text += str(counts).encode()
        return RUNS, 0, start, len(counts), width, height, 0

    def _flush(self) -> None:
        self._pack(np.frombuffer(self._pending))
        self._pending = bytearray()

    def _pack(self, values: Array) -> None:
        values = values.clip(-_FARTHEST, _FARTHEST)
        if not self._relative:  # On the rasteriser's grid, float32 loses nothing.
            values = np.trunc(values * _STEPS_PER_PIXEL + 0.5)
            values = (values - (values < 0)) / _STEPS_PER_PIXEL
        self._points += values.astype(np.float32).data

    def stores(self) -> tuple[MaskStore, ...]:
        """What the records refer to. Nothing can be added afterwards."""
        self._flush()
        store = MaskStore(
            np.frombuffer(self._points, np.float32), np.frombuffer(self._text, np.uint8)
        )
        return (store,) if self._points or self._text else ()


def bounds(store: MaskStore, mask: np.void) -> list[float]:
    """The corners of a mask in its own frame."""
    from hotcoco import mask as coco

    if mask["form"] == POLYGONS:
        points = np.concatenate(store.polygons(mask))
        return [*points.min(axis=0), *points.max(axis=0)]
    size = int(mask["width"]), int(mask["height"])
    x, y, width, height = coco.toBbox({"size": size[::-1], "counts": store.run_lengths(mask, size)})
    return [x, y, x + width, y + height]
