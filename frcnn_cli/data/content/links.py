"""Which pairs of pictures are twins: copies, an exporter's augmented versions, neighbouring frames.

A like scene is never enough. The objects must be the same too, and the more pictures share the
scene, the closer they must agree. `benchmarks/near_copies.py` measures a change to any threshold.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.content.alignment import Pairs, align
from frcnn_cli.data.content.motion import compare_boxes
from frcnn_cli.data.content.pictures import Indices, Pictures
from frcnn_cli.data.content.signature import PICTURE, SAME_SCENE, are_copies

Mask = NDArray[np.bool_]

_IDENTITY = np.eye(3, 2, dtype=np.float32)
_CORNERS = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)
_CAMERA_STILL, _CAMERA_PANNED = 0.02, 0.15
_ALIGNED_ALREADY = 0.07
"""Sketches this near leave no room for the camera to have moved."""
_COMPARISONS = 200_000
"""In a set too large for so many of a kind, each picture meets fewer of its candidates."""
_PAIRS_PER_BLOCK = 2**16
_UNLIKELY, _UNLIKELY_IF_WARPED = 4.5, 2.5
"""Log odds against some picture of the scene having such boxes by chance."""
_BUSY_SCENE = 40
_CENTRAL_BOXES = 3


class _Comparison(NamedTuple):
    """What is known of each pair that shows one scene."""

    pairs: Pairs
    aligned: Mask
    look_the_same: Mask
    """Whether keypoints agree on the objects themselves."""
    camera: NDArray[np.float32]
    """How far the view has moved, at the corner where it is most."""
    motion: NDArray[np.void]
    evidence: NDArray[np.floating]
    telling: Mask
    """Whether like boxes mean anything in this scene."""


def find_links(pictures: Pictures, ours: Indices, theirs: Indices) -> Pairs:
    """Pairs of twins, one from each list, in either order. A picture gets a few of its twins."""
    alike, ranks = pictures.looking_alike(ours, theirs)
    close = pictures.distinct(alike)
    blocks = np.array_split(close, len(close) // _PAIRS_PER_BLOCK + 1)
    copies = np.concatenate([_copies(pictures, block) for block in blocks])
    sharing, sharing_ranks = pictures.sharing_keypoints(ours, theirs)
    each = np.clip(_COMPARISONS // len(pictures), 2, 6)
    others = pictures.distinct(np.concatenate([alike[ranks < each], sharing[sharing_ranks < each]]))
    weights = [len(pictures), 1]
    others = others[~np.isin(others @ weights, copies @ weights, assume_unique=True)]
    found = _compare(pictures, others)
    are_twins = _augmented(pictures, found) | _unchanged(found)
    are_twins |= _under_way(pictures, found) | _on_track(found)
    return np.concatenate([copies, found.pairs[are_twins]])


def _copies(pictures: Pictures, pairs: Pairs) -> Pairs:
    # A recoloured copy lies outside its original's crowd, so the more crowded of the two decides.
    crowded = pairs[np.arange(len(pairs)), pictures.spacing.picture[pairs].argmin(axis=1)]
    one, other = pictures.signatures[pairs.T]
    return pairs[are_copies(one, other, pictures.spacing.at(crowded))]


def _compare(pictures: Pictures, pairs: Pairs) -> _Comparison:
    apart, maps = pictures.apart(pairs), np.tile(_IDENTITY, (len(pairs), 1, 1))
    tried = np.flatnonzero(apart > _ALIGNED_ALREADY)
    at, found, points = align(pictures.places, pictures.descriptors, pairs[tried])
    of_scene = _cover_the_scene(pictures, pairs[tried[at], 0], points)
    aligned = np.zeros(len(pairs), bool)
    aligned[tried[at[of_scene]]] = True
    maps[aligned] = found[of_scene]
    look_the_same = aligned.copy()
    look_the_same[aligned] = _count_in_boxes(pictures, pairs[aligned, 0], points[of_scene], 0) >= 4
    are_not_blank = np.any(pictures.signatures[:, PICTURE][pairs], axis=2).all(axis=1)
    kept = aligned | ((apart <= SAME_SCENE) & are_not_blank)
    pairs, maps = pairs[kept], maps[kept]
    motion = compare_boxes(pictures.boxes, pairs, maps)
    return _Comparison(
        pairs,
        aligned[kept],
        look_the_same[kept],
        abs(_CORNERS @ (maps - _IDENTITY)).max(axis=(1, 2)),
        motion,
        motion["surprise"] - np.log(pictures.rivals[pairs].max(axis=1)),
        np.logical_and(*pictures.spacing.at(pairs.T).singles_out(apart[kept], moved=0.02)),
    )


def _count_in_boxes(
    pictures: Pictures, owners: Indices, points: NDArray[np.float32], margin: float
) -> Indices:
    """How many of each picture's points lie in one of its most central boxes."""
    corners, classes = pictures.boxes.padded(owners, _CENTRAL_BOXES)
    found = np.zeros(points.shape[:2], bool)
    for box, is_real in zip(corners.swapaxes(0, 1), classes.T >= 0, strict=True):
        inside = (points > box[:, None, :2] - margin) & (points < box[:, None, 2:] + margin)
        found |= inside[..., 0] & inside[..., 1] & is_real[:, None]
    return found.sum(axis=1)


def _cover_the_scene(pictures: Pictures, owners: Indices, points: NDArray[np.float32]) -> Mask:
    """Whether the agreeing keypoints are more than a small object pasted into two pictures."""
    outside = np.isfinite(points[..., 0]).sum(1) - _count_in_boxes(pictures, owners, points, 0.06)
    spread = np.fmax.reduce(points, axis=1) - np.fmin.reduce(points, axis=1)
    corners, classes = pictures.boxes.padded(owners, _CENTRAL_BOXES)
    areas = (corners[..., 2:] - corners[..., :2]).prod(axis=2) * (classes >= 0)
    return (outside >= 3) | (spread.prod(axis=1) > 0.3) | (areas.sum(axis=1) > 0.2)


def _augmented(pictures: Pictures, found: _Comparison) -> Mask:
    """Another view of a scene that does not recur, with roughly the same boxes."""
    seen, overlapping = found.motion["seen"], found.motion["overlapping"]
    partners, unlike = (
        np.bincount(found.pairs[chosen].ravel(), minlength=len(pictures))
        for chosen in (found.aligned, found.aligned & (overlapping < 0.9 * seen))
    )
    recurs = (unlike >= 3) | ((partners >= 3) & (pictures.rivals > _BUSY_SCENE / 2))
    agree = np.where(
        seen > 0, overlapping >= 0.6 * seen, ~pictures.boxes.counts[found.pairs].any(axis=1)
    )
    return (found.camera > _CAMERA_STILL) & ~recurs[found.pairs].any(axis=1) & agree


def _unchanged(found: _Comparison) -> Mask:
    """Every object is where it was."""
    needed = np.where(found.camera > _CAMERA_STILL, _UNLIKELY_IF_WARPED, _UNLIKELY)
    all_still = found.motion["still"] >= 0.98 * found.motion["seen"].clip(min=1)
    unlikely = found.telling & (found.evidence > needed)
    return all_still & (unlikely | (found.look_the_same & (found.camera > _CAMERA_STILL)))


def _under_way(pictures: Pictures, found: _Comparison) -> Mask:
    """In a game or a car park things stay or go. In a video some are caught on their way."""
    seen, crept, stepped, lost = (found.motion[n] for n in ("seen", "crept", "stepped", "lost"))
    is_busy = pictures.rivals[found.pairs].max(axis=1) > _BUSY_SCENE
    moving = (crept > 0) & (stepped >= np.where(is_busy, 1.5, 0.15) * lost)
    moving |= (stepped > 1) & (stepped > lost)
    moving &= (lost <= 0.6 * seen) & (found.camera < _CAMERA_PANNED)
    return moving & (found.telling | (seen > 4)) & (found.evidence > _UNLIKELY)


def _on_track(found: _Comparison) -> Mask:
    """One object a step away proves nothing; three like steps in a row do."""
    chosen = (found.motion["lost"] == 0) & (found.camera < _CAMERA_PANNED)
    chosen &= np.linalg.norm(found.motion["step"], axis=1) > 1e-4
    pairs, steps = found.pairs[chosen], found.motion["step"][chosen]
    pairs, steps = np.concatenate([pairs, pairs[:, ::-1]]), np.concatenate([steps, -steps])
    lengths, following = np.linalg.norm(steps, axis=1), np.full(len(pairs), -1)
    order = np.lexsort([lengths, pairs[:, 0]])
    first = np.searchsorted(pairs[order, 0], pairs[:, 1])
    for offset in range(4):  # The frames before and after, and those of a track that crosses.
        after = order[(first + offset).clip(max=len(pairs) - 1)]
        goes_on = (pairs[after, 0] == pairs[:, 1]) & (pairs[after, 1] != pairs[:, 0])
        goes_on &= np.linalg.norm(steps[after] - steps, axis=1) < 0.2 * lengths
        following[goes_on] = after[goes_on]
    starts = np.flatnonzero((following >= 0) & (following[following] >= 0))
    in_run = np.zeros(len(pairs), bool)
    in_run[[starts, following[starts], following[following[starts]]]] = True
    chosen[chosen] = in_run.reshape(2, -1).any(axis=0)
    return chosen
