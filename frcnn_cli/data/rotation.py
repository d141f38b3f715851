"""Rotating a view, and the upright boxes of what it shows. Maps are 3x3 affine matrices."""

import numpy as np
from PIL import Image

from frcnn_cli.data.media.images import Size
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.masks import MaskPatch

BLANK = (124, 116, 104)
"""What shows beyond the image: ImageNet's mean."""
FILLS_BOX, ROUNDED = 1.0, 1.5
"""Shapes within a box, as the norm that gives their reach; 2 would be its ellipse. Of these, the
rounded one comes nearest the masks of VOC 2007 trainval."""


def affine(scale: Array | float = 1.0, shift: Array | float = 0.0) -> Array:
    matrix = np.eye(3)
    matrix[[0, 1], [0, 1]], matrix[:2, 2] = scale, shift
    return matrix


def rotation_about(centre: Array, degrees: float) -> Array:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return affine(shift=centre) @ turn @ affine(shift=-centre)


def warp(image: Image.Image, matrix: Array, size: Size, blank: tuple[int, ...]) -> Image.Image:
    """`matrix` takes the image's pixels to the result's. Nothing is filtered where it shrinks."""
    inverse = np.linalg.inv(matrix)[:2].flatten().tolist()
    bilinear = Image.Resampling.BILINEAR
    return image.transform(size, Image.Transform.AFFINE, inverse, bilinear, fillcolor=blank)


def mapped_boxes(boxes: Array, matrix: Array, shape: float) -> Array:
    """The upright bounds of a `shape` within each of `[G, 4]` boxes.

    Few objects reach their box's corners, so the bounds of a rotated box are loose: twice its
    area at 45 degrees.
    """
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ matrix[:2, :2].T + matrix[:2, 2]
    reach = np.linalg.norm(box_sides(boxes)[:, None] / 2 * matrix[:2, :2], shape, axis=2)
    return np.hstack([centres - reach, centres + reach])


def mapped_mask_bounds(patch: MaskPatch, matrix: Array) -> Array:
    """The upright bounds of a mask that is not empty. Only the ends of its rows can touch them."""
    rows = np.flatnonzero(patch.pixels.any(axis=1))
    first = patch.pixels.argmax(axis=1)[rows]
    last = patch.pixels.shape[1] - patch.pixels[:, ::-1].argmax(axis=1)[rows]
    spans = np.column_stack([first, rows, last, rows + 1]) + np.tile((patch.x, patch.y), 2)
    bounds = mapped_boxes(spans, matrix, FILLS_BOX)
    return np.concatenate([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)])
