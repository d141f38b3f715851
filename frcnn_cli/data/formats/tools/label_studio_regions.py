"""Label Studio's regions, in percent of the image, and the bit stream of its brush."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.formats.tools import shapes
from frcnn_cli.data.formats.tools.sheet import Drawn
from frcnn_cli.data.media.images import Size

Json = dict[str, Any]
PERCENT = (100, 100)
"""The frame of regions that state no size."""
_CHANNELS = 4


def read_regions(results: list[Json]) -> tuple[Size, list[Drawn]]:
    """The frame, and the shapes in it. A region's shape and class may be results of their own."""
    regions: dict[object, Json] = defaultdict(dict)
    for at, result in enumerate(results):
        value = result.get("value", result)
        region = regions[result.get("id") or at]
        if _is_placed(region) and _is_placed(value) and _place(region) != _place(value):
            region = regions[at]  # Scripts that make predictions give many regions one id.
        region |= {"type": result.get("type")} | value
    sizes = {
        (round(float(result["original_width"])), round(float(result["original_height"])))
        for result in results
        if result.get("original_width") and result.get("original_height")
    }
    # Regions that were saved before the image had loaded state a size of 1.
    size = max(sizes - {(1, 1)}, default=None)
    return size or PERCENT, [Drawn(_name(each), _shape(each, size)) for each in regions.values()]


def _place(region: Json) -> list[Any]:
    return [region.get(key) for key in ("x", "y", "width", "height", "points", "rle")]


def _is_placed(region: Json) -> bool:
    return any(each is not None for each in _place(region))


def _name(region: Json) -> str:
    lists = [value for key, value in region.items() if key.endswith("labels") and value]
    names = lists[0] if lists else region.get("choices") or [""]
    if isinstance(names, list) and len(names) > 1:
        raise ValueError(f"a region has several classes: {', '.join(map(str, names))}")
    return str(names[0] if isinstance(names, list) else names)


def _shape(region: Json, size: Size | None) -> shapes.Shape | str:
    across, down = (side / 100 for side in size or PERCENT)
    degrees = float(region.get("rotation") or 0)
    if degrees % 360 and not size:
        raise ValueError("a rotated region needs original_width and original_height")
    if "rle" in region:
        if not size:
            raise ValueError("a brush region needs original_width and original_height")
        return shapes.painted(0, 0, decode_brush(bytes(map(int, region["rle"])), size), size)
    if "points" in region:
        return shapes.polygon([(float(x) * across, float(y) * down) for x, y in region["points"]])
    if "x" not in region:
        return f"results of the kind '{region['type'] or 'other'}'"

    def pixels(first: str, second: str) -> tuple[float, float]:
        return float(region[first]) * across, float(region[second]) * down

    x, y = pixels("x", "y")
    if "radiusX" in region:
        return shapes.ellipse((x, y), pixels("radiusX", "radiusY"), math.radians(degrees))
    if "keypointlabels" in region or ("height" not in region and "rectanglelabels" not in region):
        return "points"
    width, height = pixels("width", "height")
    return shapes.rotated_rectangle((x, y, x + width, y + height), degrees, (x, y))


def decode_brush(packed: bytes, size: Size) -> NDArray[np.bool_]:
    """The stream holds RGBA words: a header, then runs that repeat one word or list several."""
    shapes.require_bounded(size)
    at = 0

    def take(bits: int) -> int:
        nonlocal at
        first, last = at // 8, (at + bits + 7) // 8
        if last > len(packed):
            raise ValueError("a brush mask is cut short")
        at += bits
        return int.from_bytes(packed[first:last]) >> (-at % 8) & ((1 << bits) - 1)

    total, word = take(32), take(5) + 1
    if total != size[0] * size[1] * _CHANNELS:
        raise ValueError("a brush mask is not of its image's size")
    length_bits = [take(4) + 1 for _ in range(4)]
    values, ends = [], [0]
    while ends[-1] < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for count in [length] if repeats else [1] * length:
            values.append(take(word))
            ends.append(ends[-1] + count)
    # Alpha ends each pixel, so a run covers the pixels that end within it. Strokes fade at the rim.
    pixels = np.diff(np.minimum(ends, total) // _CHANNELS)
    alphas = np.array(values)
    return np.repeat(alphas > alphas[pixels > 0].max() / 2, pixels).reshape(size[::-1])
