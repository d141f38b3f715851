"""Nearest neighbours among short integer vectors, in close to linear time."""

import math

import numpy as np
from numpy.typing import NDArray

_EXACT_UP_TO = 3000
_SPILL = 3
"""How many cells each row of a large base is filed in."""
_SCORES_PER_BLOCK = 2**20


def nearest(queries: NDArray[np.int8], base: NDArray[np.int8], count: int) -> NDArray[np.int64]:
    """The rows `[Q, count]` of `base` nearest to each query, nearest first, padded with -1.

    A large base is searched only in the query's own cell (an inverted file), which holds its
    close neighbours almost surely and its far ones often.
    """
    # Products of such integers are exact in float32, so every machine finds the same rows.
    return _search(queries.astype(np.float32), base.astype(np.float32), count)


def _search(queries: NDArray[np.float32], base: NDArray[np.float32], count: int) -> NDArray:
    if min(len(base), 10 * len(queries)) <= _EXACT_UP_TO:
        return _exact(queries, base, count)
    centres = base[:: math.isqrt(len(base)) // 2]
    asking = _members(_exact(queries, centres, 1), len(centres))
    answering = _members(_exact(base, centres, _SPILL), len(centres))
    found = np.full((len(queries), count), -1)
    for asked, rows in zip(asking, answering, strict=True):
        if len(rows) > len(base) / 2:  # Too alike to be divided, so any of them will do.
            rows = rows[:: len(rows) // _EXACT_UP_TO + 1]
        found[asked] = np.append(rows, -1)[_search(queries[asked], base[rows], count)]
    return found


def _members(cells: NDArray[np.int64], count: int) -> list[NDArray[np.int64]]:
    rows = np.argsort(cells, axis=None, kind="stable") // cells.shape[1]
    return np.split(rows, np.cumsum(np.bincount(cells.ravel(), minlength=count))[:-1])


def _exact(queries: NDArray[np.float32], base: NDArray[np.float32], count: int) -> NDArray:
    found = np.full((len(queries), count), -1)
    halves, step = (base**2).sum(axis=1) / 2, _SCORES_PER_BLOCK // max(1, len(base)) + 1
    for start in range(0, len(queries), step):
        closeness = queries[start : start + step] @ base.T
        closeness -= halves
        # For so few, this is quicker than partitioning, and it breaks ties in one way.
        for rank in range(min(count, len(base))):
            found[start : start + step, rank] = best = closeness.argmax(axis=1)
            closeness[np.arange(len(best)), best] = -np.inf
    return found
