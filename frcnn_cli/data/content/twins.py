"""Finding copies and near-copies."""

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset


def twins_between(first: Dataset, second: Dataset) -> NDArray[np.int64]:
    """Pairs `[P, 2]` of an image of `first` and its twin in `second`."""
    ours, theirs = first.fingerprints["digest"], second.fingerprints["digest"]
    pairs = set()
    for one, other, step in ((ours, theirs, 1), (theirs, ours, -1)):
        place = {digest: at for at, digest in enumerate(other.tolist())}
        pairs |= {(at, place[d])[::step] for at, d in enumerate(one.tolist()) if d in place}
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


def group_twins(dataset: Dataset, largest: int | None = None) -> NDArray[np.int64]:
    """A group number for each image."""
    return np.unique(dataset.fingerprints["digest"], return_inverse=True)[1]
