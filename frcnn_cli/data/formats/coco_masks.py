"""COCO's `segmentation`: polygons, or run lengths that may be compressed."""

from collections.abc import Iterable
from itertools import chain

import msgspec
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.mask_store import MASK, UNREADABLE, MaskCollector, MaskRecord, no_mask


class _Runs(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: str | list[int]


_USUAL = msgspec.json.Decoder(list[list[float]] | _Runs | None, strict=False)
_ANY_LIST = msgspec.json.Decoder(list[float | list[tuple[float, float]] | _Runs], strict=False)


def read_masks(segmentations: Iterable[msgspec.Raw], masks: MaskCollector) -> NDArray[np.void]:
    """Each is parsed and packed in its turn: as lists, COCO's would take gigabytes."""
    return np.fromiter((_mask(text, masks) for text in segmentations), MASK)


def _mask(text: msgspec.Raw, masks: MaskCollector) -> MaskRecord:
    try:
        shape = _USUAL.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _unusual_mask(text, masks)
    if isinstance(shape, _Runs):
        return masks.add_runs(shape.counts, shape.size[::-1])
    return masks.add_polygons(shape or ())


def _unusual_mask(text: msgspec.Raw, masks: MaskCollector) -> MaskRecord:
    """Converters also write one bare polygon, points in pairs, and run lengths in a list."""
    try:
        items = _ANY_LIST.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return no_mask() if bytes(text) in (b"{}", b'""') else no_mask(UNREADABLE)
    if len(numbers := [each for each in items if isinstance(each, float)]) == len(items):
        return masks.add_polygons([numbers])
    if len(parts := [each for each in items if isinstance(each, list)]) == len(items):
        return masks.add_polygons([list(chain.from_iterable(part)) for part in parts])
    if len(items) == 1 and isinstance(items[0], _Runs):
        return masks.add_runs(items[0].counts, items[0].size[::-1])
    return no_mask(UNREADABLE)
