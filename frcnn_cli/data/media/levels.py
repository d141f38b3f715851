"""Which values of a deep picture to show as black and as white."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SENSOR_WHITES = tuple(2.0**depth - 1 for depth in (8, 10, 12, 14, 16))
_SAMPLED_PIXELS = 100_000
_FEWEST_VALUES = 32
"""With fewer, a picture is flat, and a value far from the rest is an object."""
_TAIL = 0.005
"""The share of pixels at each end that does not set the range."""
_HEADROOM = 0.25
"""How far beyond the bulk of the values a small object may widen the range."""
_NOISE_STEPS = 32
"""A range of this many times the noise loses nothing of a flat background."""
_OVERSHOOT = 0.05
_SPARSE, _FULL = 0.5, 0.65
"""The shares of a bit depth below which data is stretched, and above which it is not."""


class Levels(NamedTuple):
    black: float
    white: float


def robust_range(values: NDArray[Any]) -> Levels:
    """The range of `[H, W, ...]` without stuck pixels and no-data, but with its small objects."""
    step = max(1, values.shape[0] * values.shape[1] // _SAMPLED_PIXELS)
    rows = values[::step].astype(np.float64)
    if not (finite := rows[np.isfinite(rows)]).size:
        return Levels(0, 0)
    sample = _without_fill(finite)
    low = float(np.quantile(sample, _TAIL, method="higher"))
    high = max(low, float(np.quantile(sample, 1 - _TAIL, method="lower")))
    darkest, brightest = _patch_extremes(values)
    if darkest < sample.min() and np.mean(finite == darkest) > _TAIL:  # It is the no-data value.
        darkest = float(sample.min())
    if low == high:
        objects = Levels(min(low, darkest), max(high, brightest))
        return objects if objects.black < objects.white else _extremes(values, values)

    quiet = _NOISE_STEPS * _noise(rows.clip(low, high))
    room = _HEADROOM * (high - low)
    highest = max(min(high + room, _full_scale(high, values.dtype)), low + quiet)
    lowest = min(max(low - room, 0 if low >= 0 else -math.inf), high - quiet)
    return Levels(min(low, max(darkest, lowest)), max(high, min(brightest, highest)))


def display_levels(data: Levels, dtype: np.dtype[Any]) -> Levels:
    """The whole bit depth where `data` fills most of it, and else `data` itself.

    Between the two they blend, so that like frames get like levels.
    """
    full = _full_scale(data.white, dtype)
    if math.isinf(full) or data.black < -_OVERSHOOT * full:
        return data if data.black < data.white else Levels(data.black, math.inf)
    filled = (data.white - data.black) / full
    stretch = float(np.interp(filled, (_SPARSE, _FULL), (1, 0))) if filled else 0
    return Levels(stretch * data.black, stretch * data.white + (1 - stretch) * full)


def levels_of(values: NDArray[Any]) -> Levels:
    return _widened_bytes(values) or display_levels(robust_range(values), values.dtype)


def _widened_bytes(values: NDArray[Any]) -> Levels | None:
    """An 8-bit picture held as fractions or as 16 bits goes back to just what it was."""
    white = 65535 if values.dtype.kind in "ui" else 1
    for part in (values[::16, ::16], values):  # The first settles most cases.
        steps = part * np.float32(255 / white)
        if not (0 <= steps.min() <= steps.max() < 255.001):
            return None
        if np.abs(steps - steps.round()).max() > 1e-3:
            return None
    return Levels(0, white) if steps.max() > 0.5 else None


def _full_scale(value: float, dtype: np.dtype[Any]) -> float:
    """The white of the shallowest usual bit depth that holds `value`; floats may end at 1."""
    whites = (1.0,) * (dtype.kind == "f") + _SENSOR_WHITES
    return next((white for white in whites if value <= white * (1 + _OVERSHOOT)), math.inf)


def _without_fill(sample: NDArray[Any]) -> NDArray[Any]:
    """Drop one value at either end, such as 0 or -9999, that lies far from a real picture."""
    distinct = np.unique(sample)
    if len(distinct) < _FEWEST_VALUES:
        return sample
    span = distinct[-2] - distinct[1]
    ends = ((distinct[0], distinct[1]), (distinct[-1], distinct[-2]))
    rest = sample[~np.isin(sample, [end for end, inner in ends if abs(end - inner) > span])]
    return rest if rest.size > sample.size / 4 else sample


def _noise(rows: NDArray[Any]) -> float:
    """The typical step from a pixel to the next."""
    steps = np.abs(np.diff(rows, axis=1))
    steps = steps[np.isfinite(steps)]
    return float(np.median(steps) or steps.mean()) if steps.size else 0


def _patch_extremes(values: NDArray[Any]) -> Levels:
    """The furthest that a whole patch of 2 by 2 goes. No single pixel or line can move it."""
    upper = lower = values
    for _ in range(2):
        if len(upper) > 1:
            upper, lower = np.maximum(upper[1:], upper[:-1]), np.minimum(lower[1:], lower[:-1])
        upper, lower = upper.swapaxes(0, 1), lower.swapaxes(0, 1)
    return _extremes(upper, lower)


def _extremes(for_least: NDArray[Any], for_most: NDArray[Any]) -> Levels:
    least, most = (each[np.isfinite(each)] for each in (for_least, for_most))
    if not (least.size and most.size):
        return Levels(math.inf, -math.inf)
    return Levels(float(least.min()), float(most.max()))
