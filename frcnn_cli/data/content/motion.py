"""What became of the objects between two pictures of one scene."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STILL, ONE_STEP = 0.013, 0.085
"""As fractions of the picture: what a labeller's hand, and the time between frames, can move."""
_HALF_STEP = 0.045
_MOST_BOXES = 128
_CELLS_PER_BLOCK = 2**17

MOTION = np.dtype(
    [
        # Counts of the objects that both pictures would show. Each is one of the next three.
        ("seen", np.float32),
        ("still", np.float32),
        ("stepped", np.float32),
        ("lost", np.float32),
        # Those that made only half a step, and those whose two boxes mostly overlap.
        ("crept", np.float32),
        ("overlapping", np.float32),
        # Minus the log of the chance that objects placed at random would lie so close.
        ("surprise", np.float32),
        # The objects' mean displacement.
        ("step", np.float32, 2),
    ]
)


class Boxes(NamedTuple):
    """Every image's boxes, as fractions of its sides."""

    corners: NDArray[np.float32]
    classes: NDArray[np.int64]
    starts: NDArray[np.int64]
    counts: NDArray[np.int64]

    def padded(self, images: NDArray[np.int64], width: int) -> tuple[NDArray, NDArray]:
        """Corners `[N, width, 4]` and classes `[N, width]`, which are -1 for padding."""
        valid = np.arange(width) < self.counts[images, None]
        at = np.where(valid, self.starts[images, None] + np.arange(width), -1)
        return self.corners[at], self.classes[at]


def gather_boxes(
    corners: NDArray[np.float32], classes: NDArray[np.int64], owners: NDArray[np.int64], images: int
) -> Boxes:
    """Of a very full picture only the middle is kept, which bounds the cost of a comparison."""
    counts = np.bincount(owners, minlength=images)
    off_centre = ((corners[:, :2] + corners[:, 2:] - 1) ** 2).sum(axis=1)
    order = np.argsort(owners + off_centre.astype(float) / 3, kind="stable")
    corners = np.vstack([corners[order], np.array([0, 0, 1, 1], np.float32)])
    starts = np.cumsum(counts) - counts
    return Boxes(corners, np.append(classes[order], -1), starts, counts.clip(max=_MOST_BOXES))


def compare_boxes(
    boxes: Boxes, pairs: NDArray[np.int64], maps: NDArray[np.float32]
) -> NDArray[np.void]:
    """A `MOTION` row for each pair, once its affine map has carried the first's boxes over."""
    motion = np.zeros(len(pairs), MOTION)
    widths = np.ceil(1.3 ** np.ceil(np.log(boxes.counts[pairs].max(axis=1).clip(1)) / np.log(1.3)))
    for width in np.unique(widths).astype(int).tolist():
        alike = np.flatnonzero(widths == width)
        for at in np.array_split(alike, len(alike) * width**2 // _CELLS_PER_BLOCK + 1):
            first, second = (boxes.padded(images, width) for images in pairs[at].T)
            motion[at] = _compare(*first, *second, maps[at])
    return motion


def _carried(corners: NDArray, maps: NDArray) -> NDArray:
    """The upright boxes around the mapped ones."""
    centres = (corners[..., :2] + corners[..., 2:]) / 2 @ maps[:, :2] + maps[:, 2:]
    halves = (corners[..., 2:] - corners[..., :2]) / 2 @ abs(maps[:, :2])
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def _area(corners: NDArray[np.floating]) -> NDArray[np.floating]:
    return (corners[..., 2] - corners[..., 0]) * (corners[..., 3] - corners[..., 1]) + 1e-9


def _compare(
    ours: NDArray, our_classes: NDArray, theirs: NDArray, their_classes: NDArray, maps: NDArray
) -> NDArray[np.void]:
    inverse = np.linalg.inv(maps[:, :2])
    back = np.concatenate([inverse, -maps[:, 2:] @ inverse], axis=1)
    ours, returned = _carried(ours, maps), _carried(theirs, back)
    shown = [
        (classes >= 0) & (_area(carried.clip(0, 1)) > 0.5 * _area(carried))
        for classes, carried in ((our_classes, ours), (their_classes, returned))
    ]
    frame = _carried(np.array([[[0, 0, 1, 1]]], np.float32), maps).clip(0, 1)
    low, high = np.tile(frame[..., :2], 2), np.tile(frame[..., 2:], 2)
    ours, theirs = ours.clip(low, high), theirs.clip(low, high)

    our_centres, their_centres = ((each[..., :2] + each[..., 2:]) / 2 for each in (ours, theirs))
    gaps = abs(our_centres.view(np.complex64) - their_centres.view(np.complex64)[:, None, :, 0])
    same_class = (our_classes[:, :, None] == their_classes[:, None]) & (our_classes >= 0)[..., None]
    gaps[~same_class] = 9
    partner, rows = gaps.argmin(axis=2), np.arange(len(ours))[:, None]
    gap, other = gaps.min(axis=2), theirs[rows, partner]
    paired = (gaps.argmin(axis=1)[rows, partner] == np.arange(ours.shape[1])) & (gap < 9)
    paired &= shown[0] | shown[1][rows, partner]
    seen = paired.sum(1) + np.maximum(
        (shown[0] & ~paired).sum(1), shown[1].sum(1) - (paired & shown[1][rows, partner]).sum(1)
    )

    sides, other_sides = (each[..., 2:] - each[..., :2] for each in (ours, other))
    # An upright box swells when it is turned, by up to this much of its other side.
    tilt = abs(maps[:, :2]).min(axis=2).max(axis=1)[:, None, None]
    swelling = 4 * tilt * np.maximum(sides, other_sides)[..., ::-1]
    resized = (abs(sides - other_sides) - swelling).max(axis=2)
    slack = STILL + tilt[..., 0] * sides.max(axis=2) / 2
    still = paired & (gap <= slack) & (resized <= STILL + 0.1 * sides.min(axis=2))
    stepped = paired & (gap > slack) & (gap <= ONE_STEP) & (resized <= 0.02 + 0.1 * sides.max(2))
    shared = np.minimum(ours[..., 2:], other[..., 2:]) - np.maximum(ours[..., :2], other[..., :2])
    overlap = shared.clip(min=0).prod(axis=2) / np.maximum(_area(ours), _area(other))

    motion = np.zeros(len(ours), MOTION)
    motion["seen"], motion["still"], motion["stepped"] = seen, still.sum(1), stepped.sum(1)
    motion["lost"] = seen - motion["still"] - motion["stepped"]
    motion["crept"] = (stepped & (gap < _HALF_STEP)).sum(1)
    motion["overlapping"] = (still | (paired & (overlap > 0.45))).sum(1)
    chance = _chance(gap.clip(min=0.004), same_class.sum(2), our_centres, our_classes >= 0)
    motion["surprise"] = (-np.log(chance) * (still | stepped)).sum(1) - 1.5 * (seen - 1).clip(0)
    steps = (their_centres[rows, partner] - our_centres) * (still | stepped)[..., None]
    motion["step"] = steps.sum(1) / seen.clip(1)[:, None]
    return motion


def _chance(gap: NDArray, rivals: NDArray, centres: NDArray, valid: NDArray) -> NDArray:
    """That one of the rivals lies within `gap`, where the objects keep to a band as these do."""
    count = valid.sum(axis=1)[:, None, None].clip(1)
    offsets = (centres - (centres * valid[..., None]).sum(1, keepdims=True) / count) * valid[
        ..., None
    ]
    (xx, xy), (_, yy) = (offsets.transpose(0, 2, 1) @ offsets / count).transpose(1, 2, 0)
    least_variance = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    band = np.where(count[:, 0, 0] > 2, np.sqrt(12 * least_variance.clip(1e-6)), 1)[:, None]
    return -np.expm1(-rivals.clip(1) * 2 * gap * (1.6 * gap / band).clip(max=1))
