"""A picture's strongest blobs, by which a cropped, rotated or panned copy can be laid over it.

They are extrema of the difference of Gaussians (Lowe, 2004). Each keeps its place and 64 bits
about its surroundings, but no scale, direction or brightness, so they give back no picture.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.content.sketch import fixed_noise

KEYPOINTS = 40
SIDE = 96
"""Fingerprints are taken from the picture squeezed to this square, which undoes any stretch."""
_SIGMAS = 1.1 * 1.3 ** np.arange(5)
_RINGS, _SPOKES = np.array([1.5, 3.0, 4.5, 6.3]), 16
_LEAST_CONTRAST = 0.25
_MARGIN = 3


@cache
def _blurs() -> NDArray[np.float32]:
    offsets = np.arange(SIDE)[:, None] - np.arange(SIDE)
    weights = np.exp(-0.5 * (offsets / _SIGMAS[:, None, None]) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers would slow the products a hundredfold.
    return (weights / weights.sum(axis=2, keepdims=True)).astype(np.float32)


@cache
def _planes() -> NDArray[np.float32]:
    """64 directions at right angles, which makes their bits less alike."""
    return np.linalg.qr(fixed_noise("keypoint", 64, 64))[0]


def find_keypoints(square: Image.Image) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    """Places `[KEYPOINTS, 2]` as x and y in 256ths, and descriptors, which are 0 for padding."""
    levels = _blurs() @ np.asarray(square.convert("L"), np.float32) @ _blurs().transpose(0, 2, 1)
    level, centres = _blobs(levels[:-1] - levels[1:])
    places, descriptors = np.zeros((KEYPOINTS, 2), np.uint8), np.zeros(KEYPOINTS, np.uint64)
    places[: len(level)] = (centres + 0.5) * 256 / SIDE
    descriptors[: len(level)] = _describe(_surroundings(levels, level, centres))
    return places, descriptors


def _blobs(bands: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    strength = np.abs(bands)
    inner = strength[:, _MARGIN - 1 : 1 - _MARGIN, _MARGIN - 1 : 1 - _MARGIN]
    peak = np.maximum(np.maximum(inner[:, :-2], inner[:, 1:-1]), inner[:, 2:])
    peak = np.maximum(np.maximum(peak[:, :, :-2], peak[:, :, 1:-1]), peak[:, :, 2:])
    is_peak = inner[:, 1:-1, 1:-1] >= np.maximum(peak, _LEAST_CONTRAST)
    level, y, x = np.unravel_index(np.flatnonzero(is_peak), is_peak.shape)
    y, x, steps = y + _MARGIN, x + _MARGIN, np.arange(-1, 2)
    near = bands[level[:, None, None], y[:, None, None] + steps[:, None], x[:, None, None] + steps]
    xx = near[:, 1, 0] + near[:, 1, 2] - 2 * near[:, 1, 1]
    yy = near[:, 0, 1] + near[:, 2, 1] - 2 * near[:, 1, 1]
    xy = (near[:, 0, 0] + near[:, 2, 2] - near[:, 0, 2] - near[:, 2, 0]) / 4
    # The Hessian's determinant is small along an edge, where a place is not well defined.
    determinant = xx * yy - xy**2
    score = determinant * _SIGMAS[level] ** 4 * (12 * determinant > (xx + yy) ** 2)
    best = np.argsort(-score, kind="stable")[: min(3 * KEYPOINTS, (score > 0).sum())]
    apart = np.hypot(x[best, None] - x[best], y[best, None] - y[best])
    best = best[~np.tril(apart < 2.5, -1).any(axis=1)][:KEYPOINTS]
    slopes = np.stack([near[:, 1, 0] - near[:, 1, 2], near[:, 0, 1] - near[:, 2, 1]], axis=1)
    shifts = slopes[best] / (2 * np.stack([xx, yy], axis=1)[best])
    return level[best], np.stack([x, y], axis=1)[best] + shifts.clip(-0.5, 0.5)


def _surroundings(
    levels: NDArray[np.float32], level: NDArray[np.int64], centres: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Brightness `[K, rings, spokes]` around each centre."""
    circle = np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES)
    reach = (1.5 * np.sqrt(_SIGMAS[level]))[:, None, None] * _RINGS[:, None] * circle
    x = (centres[:, 0, None, None] + reach.real).clip(0, SIDE - 1.001)
    y = (centres[:, 1, None, None] + reach.imag).clip(0, SIDE - 1.001)
    left, top = x.astype(int), y.astype(int)
    at, flat = (level[:, None, None] * SIDE + top) * SIDE + left, levels.ravel()
    upper, lower = (flat[i] + (x - left) * (flat[i + 1] - flat[i]) for i in (at, at + SIDE))
    return upper + (y - top) * (lower - upper)


def _describe(rings: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Signs of the rings' harmonics, once turned and mirrored into a standard pose."""
    harmonics = np.fft.rfft(rings)[:, :, 1:5]
    direction = np.angle(harmonics[:, 1:, 0].sum(axis=1))
    harmonics = harmonics * np.exp(-1j * direction[:, None, None] * np.arange(1, 5))
    mirrored = harmonics[:, 1:, 1].sum(axis=1).imag < 0
    harmonics[mirrored] = harmonics[mirrored].conj()
    # What the pose fixes, and what every blob shares, tells nothing.
    harmonics[:, :, 0] -= harmonics[:, :, 0].mean(axis=1, keepdims=True)
    harmonics[:, :, 1] -= 1j * harmonics[:, :, 1].imag.mean(axis=1, keepdims=True)
    values = (harmonics * [1, 1, 1.3, 1.6]).reshape(len(rings), 16)
    signs = np.concatenate([values.real, values.imag], axis=1) @ _planes()[:32] > 0
    return np.packbits(signs, axis=1).view("<u8")[:, 0]
