"""Finding the pictures that stand in more than one split."""

import numpy as np
from PIL import Image

from frcnn_cli.console import track
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.media.images import load_picture
from frcnn_cli.errors import FrcnnError
from frcnn_cli.machine import usable_cores
from frcnn_cli.parallel import ordered_map

FINGERPRINT_SIDE = 16
MOST_PIXEL_DIFFERENCE = 4
"""Of 255, in any cell of the fingerprint: what saving again or resizing can change."""


def _fingerprint(path: str) -> bytes | FrcnnError:
    try:
        image, _ = load_picture(path, lambda size: 8 * FINGERPRINT_SIDE / min(size))
    except FrcnnError as error:
        return error
    return image.convert("L").resize((FINGERPRINT_SIDE,) * 2, Image.Resampling.BILINEAR).tobytes()


def compare_pictures(splits: dict[str, Dataset]) -> tuple[list[list[str]], list[str]]:
    """The groups of copies, and what is wrong with each picture that cannot be read."""
    places = [(split, path) for split, each in splits.items() for path in each.paths.tolist()]
    prints = ordered_map(_fingerprint, (path for _, path in places), usable_cores())
    outcomes = list(zip(places, track(prints, len(places), "Reading images"), strict=True))
    readable = [(place, found) for place, found in outcomes if isinstance(found, bytes)]
    cells = np.frombuffer(b"".join(found for _, found in readable), np.uint8).astype(np.int16)
    cells = cells.reshape(len(readable), FINGERPRINT_SIDE**2)
    split_names = np.array([split for (split, _), _ in readable])
    # Copies have all but the same mean, so each picture meets only its neighbours in that order.
    means = cells.mean(axis=1)
    order = np.argsort(means)
    ends = np.searchsorted(means[order], means[order] + 0.5, side="right")
    groups, grouped = [], np.zeros(len(readable), dtype=bool)
    for rank, first in enumerate(order):
        near = order[rank + 1 : ends[rank]]
        near = near[(split_names[near] != split_names[first]) & ~grouped[near]]
        copies = near[np.abs(cells[near] - cells[first]).max(axis=1) <= MOST_PIXEL_DIFFERENCE]
        if len(copies) and not grouped[first]:
            grouped[copies] = True
            groups.append([": ".join(readable[at][0]) for at in sorted([first, *copies])])
    return groups, [str(found) for _, found in outcomes if isinstance(found, FrcnnError)]
