"""The distinct pictures of some sets, and for each the few others that are worth a closer look."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.content.alignment import Pairs, sharing_keypoints
from frcnn_cli.data.content.motion import gather_boxes
from frcnn_cli.data.content.signature import (
    OTHER_SCENE,
    PICTURE,
    SAME_SCENE,
    class_codes,
    distance,
    look_around,
    relative_boxes,
    signatures,
)
from frcnn_cli.data.content.sketch import UNIT
from frcnn_cli.data.dataset import Dataset

Indices = NDArray[np.int64]

_SAMPLED_PAIRS = 2**23


class Pictures:
    """Numbered in an order that their content fixes, so that names and order change nothing."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        marks = np.concatenate([signatures(each) for each in datasets])
        digests, places, descriptors = (
            np.concatenate([each.fingerprints[field] for each in datasets])
            for field in ("digest", "keypoints", "descriptors")
        )
        # Files that were not decoded have no digest, and are no copies of each other.
        digests[digests == 0] = np.flatnonzero(digests == 0)
        keys = np.hstack([digests[:, None].view(np.int8), marks])
        _, chosen, self.of_image = np.unique(
            keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        self.digests, self.signatures = digests[chosen], marks[chosen]
        self.places, self.descriptors = places[chosen], descriptors[chosen]
        starts = np.cumsum([0, *map(len, datasets)])
        boxes = gather_boxes(
            np.concatenate([relative_boxes(each) for each in datasets]),
            np.concatenate([class_codes(each) for each in datasets]),
            np.concatenate([each.objects["image"] + starts[n] for n, each in enumerate(datasets)]),
            len(marks),
        )
        self.boxes = boxes._replace(starts=boxes.starts[chosen], counts=boxes.counts[chosen])
        self.neighbours, self.spacing = look_around(self.signatures, self.signatures, skip=1)
        self.rivals = _count_alike(self.signatures[:, PICTURE])
        """About how many pictures show the same scene as each."""

    def __len__(self) -> int:
        return len(self.digests)

    def apart(self, pairs: Pairs) -> NDArray[np.float32]:
        return distance(*self.signatures[:, PICTURE][pairs.T])

    def distinct(self, pairs: Pairs) -> Pairs:
        """Each pair once, the lower number first."""
        keys = np.sort(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]) @ [len(self), 1])
        return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(self)), axis=1)

    def looking_alike(self, ours: Indices, theirs: Indices) -> tuple[Pairs, Indices]:
        """Pairs across the two lists that may show one scene, and each one's rank in nearness."""
        pairs, ranks = [], []
        for asking, answering in [(ours, theirs), (theirs, ours)][: 1 if ours is theirs else 2]:
            if len(asking) == len(answering) == len(self):
                found = self.neighbours
            else:
                found = look_around(self.signatures[asking], self.signatures[answering])[0]
            for rank in range(found.shape[2]):
                rows, searches = np.nonzero(found[:, :, rank] >= 0)
                ranked = np.stack([asking[rows], answering[found[rows, searches, rank]]], axis=1)
                pairs.append(ranked[self.apart(ranked) <= SAME_SCENE])
                ranks.append(np.full(len(pairs[-1]), rank - (ours is theirs)))
        return np.concatenate(pairs), np.concatenate(ranks)

    def sharing_keypoints(self, ours: Indices, theirs: Indices) -> tuple[Pairs, Indices]:
        """Pairs across the two lists with like keypoints, and each one's rank by their number."""
        is_ours, is_theirs = np.zeros((2, len(self)), bool)
        is_ours[ours] = is_theirs[theirs] = True
        both = np.flatnonzero(is_ours | is_theirs)
        pairs, votes = sharing_keypoints(self.descriptors[both])
        pairs, votes = both[np.concatenate([pairs, pairs[:, ::-1]])], np.tile(votes, 2)
        across = (is_ours[pairs] & is_theirs[pairs[:, ::-1]]).any(axis=1)
        pairs = pairs[across][np.lexsort([-votes[across], pairs[across, 0]])]
        return pairs, np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])


def _count_alike(sketches: NDArray[np.int8]) -> NDArray[np.float64]:
    """Judged by a sample, in which one hit may be the picture itself. At least 4."""
    values = sketches.astype(np.float32)
    step, squares = len(values) ** 2 // _SAMPLED_PAIRS + 1, (values**2).sum(axis=1)
    gaps = squares[:, None] + squares[::step] - 2 * values @ values[::step].T
    hits = (gaps <= values.shape[1] * (OTHER_SCENE * UNIT) ** 2).sum(axis=1)
    return np.maximum((hits - 1.0) * step, 4)
