"""Laying one picture over another by their keypoints. Places are fractions of the sides."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.int64]

LEAST_INLIERS = 7
_CLOSE_BITS, _GOOD_BITS, _PLAUSIBLE_BITS = 7, 14, 20
_SEEDS = np.array(list(combinations(range(8), 2))).T
_MATCHES = 24
_BATCH = 256
_HEAP = 24


def sharing_keypoints(descriptors: NDArray[np.uint64]) -> tuple[Pairs, NDArray[np.int64]]:
    """Pairs of pictures with like descriptors `[N, K]`, and how many times that was seen.

    Like descriptors tend to sort side by side, whichever bit comes first (Charikar, 2002).
    """
    owners, words = np.nonzero(descriptors)[0], descriptors[descriptors != 0]
    # The more words there are, the more of them are close by chance.
    close = _CLOSE_BITS if len(descriptors) < 10_000 else _CLOSE_BITS - 1
    rounds = int(np.clip(2e7 // max(1, len(words)), 4, 16))
    found = np.zeros(0, np.int64)
    for _ in range(rounds):
        words = words << np.uint64(64 // rounds) | words >> np.uint64(64 - 64 // rounds)
        order = np.argsort(words)
        ranked = words[order]
        # What very many pictures share is a fixed camera's background, and singles out none.
        heaped = np.bitwise_count(ranked[_HEAP:] ^ ranked[:-_HEAP]) <= close
        is_rare = np.ones(len(words), bool)
        is_rare[_HEAP:] &= ~heaped
        is_rare[:-_HEAP] &= ~heaped
        for step in (1, 2):
            is_close = np.bitwise_count(ranked[step:] ^ ranked[:-step]) <= close
            at = np.flatnonzero(is_close & is_rare[step:])
            one, other = order[at], order[at + step]
            found = np.append(found, np.minimum(one, other) * len(words) + np.maximum(one, other))
        found.sort()
        found = found[np.diff(found, prepend=-1) > 0]
    one, other = np.divmod(found, len(words) or 1)
    keys, votes = np.unique(owners[one] * len(descriptors) + owners[other], return_counts=True)
    pairs = np.stack(np.divmod(keys, len(descriptors)), axis=1)
    kept = (votes > 1) & (pairs[:, 0] != pairs[:, 1])
    return pairs[kept], votes[kept]


def align(
    places: NDArray[np.uint8], descriptors: NDArray[np.uint64], pairs: Pairs
) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]:
    """Which pairs can be aligned; their affine maps `[A, 3, 2]`, which take `[x, y, 1]` in the
    first picture to the second; and the agreeing keypoints `[A, M, 2]` of the first, NaN-padded.
    """
    found = [(np.zeros(0, int), np.zeros((0, 3, 2), "f4"), np.zeros((0, _MATCHES, 2), "f4"))]
    for start in range(0, len(pairs), _BATCH):
        first, second = pairs[start : start + _BATCH].T
        ours, theirs, bits = _match(descriptors[first], descriptors[second])
        at = np.flatnonzero(bits[:, LEAST_INLIERS - 1] <= _GOOD_BITS)
        source = (places[first[at, None], ours[at]] + np.float32(0.5)) / 256
        target = (places[second[at, None], theirs[at]] + np.float32(0.5)) / 256
        maps, inliers = _fit(source, target, bits[at] <= _PLAUSIBLE_BITS)
        stretches = np.linalg.svd(maps[:, :2], compute_uv=False)
        good = (inliers.sum(axis=1) >= LEAST_INLIERS) & (abs(np.log(stretches + 1e-9)) < 0.6).all(1)
        source[~inliers] = np.nan
        found.append((start + at[good], maps[good], source[good]))
    aligned, maps, points = map(np.concatenate, zip(*found, strict=True))
    return aligned, maps, points


def _match(ours: NDArray[np.uint64], theirs: NDArray[np.uint64]) -> tuple[NDArray, ...]:
    """The best mutual matches `[P, M]`: each side's keypoint, and the bits that differ."""
    bits = np.bitwise_count(ours[:, :, None] ^ theirs[:, None])
    partner = bits.argmin(axis=2)
    least = np.take_along_axis(bits, partner[:, :, None], 2)[:, :, 0]
    least[(least > np.take_along_axis(bits.min(axis=1), partner, 1)) | (ours == 0)] = 64
    least[np.take_along_axis(theirs, partner, 1) == 0] = 64
    best = np.argsort(least, axis=1, kind="stable")[:, :_MATCHES]
    return best, np.take_along_axis(partner, best, 1), np.take_along_axis(least, best, 1)


def _fit(
    source: NDArray[np.float32], target: NDArray[np.float32], valid: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """RANSAC over the similarities that two good matches give, refined by least squares."""
    start, end = source.view(np.complex64)[..., 0], target.view(np.complex64)[..., 0]
    one, other = _SEEDS
    trials = []
    for side in (start, start.conj()):
        turn = (end[:, one] - end[:, other]) / (side[:, one] - side[:, other] + np.float32(1e-6))
        reached = turn[:, :, None] * (side[:, None] - side[:, one, None]) + end[:, one, None]
        trials.append((abs(reached - end[:, None]) < 0.05) & valid[:, None])
    agreeing = np.concatenate(trials, axis=1)
    inliers = agreeing[np.arange(len(valid)), agreeing.sum(axis=2).argmax(axis=1)]
    rows = np.concatenate([source, np.ones_like(source[..., :1])], axis=2)
    for tolerance in (0.04, 0.025, 0.015):
        chosen = (rows * inliers[..., None]).transpose(0, 2, 1)
        maps = np.linalg.solve(chosen @ rows + 1e-5 * np.eye(3, dtype="f4"), chosen @ target)
        inliers = (np.linalg.norm(rows @ maps - target, axis=2) < tolerance) & valid
    return maps, inliers
