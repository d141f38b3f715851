"""Box arithmetic in NumPy, for the parts that must run without torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def box_sides(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0)


def to_xywh(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], axis=-1)


def shared_area(first: Array, second: Array) -> Array:
    low = np.maximum(first[..., :2], second[..., :2])
    return (np.minimum(first[..., 2:], second[..., 2:]) - low).clip(min=0).prod(axis=-1)


def box_iou(first: Array, second: Array) -> Array:
    """Box by box, with broadcasting: `first[:, None]` gives every pair."""
    shared = shared_area(first, second)
    union = box_sides(first).prod(axis=-1) + box_sides(second).prod(axis=-1) - shared
    return shared / np.maximum(union, 1e-12)
