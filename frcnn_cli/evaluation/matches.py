"""Which object each detection found, whichever metric's rule decided it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import Array, box_iou

MATCH_IOU = 0.5
NOTHING = -1


class Ranked(NamedTuple):
    """One class's detections, best first, without those that match ignored objects."""

    scores: NDArray[np.float64]
    hits: NDArray[np.bool_]
    images: NDArray[np.int64]
    wanted: int


class Matches(NamedTuple):
    dataset: Dataset
    results: NDArray[np.void]
    objects: NDArray[np.int64]
    """For each result, a row of the dataset's objects, or `NOTHING` for a false one."""
    ignored: NDArray[np.bool_]
    """For each object."""

    def where(self, kept: NDArray[np.bool_]) -> "Matches":
        return self._replace(results=self.results[kept], objects=self.objects[kept])

    def above(self, threshold: float) -> "Matches":
        """Better detections choose first, so dropping the worse ones changes no match."""
        return self.where(self.results["score"] >= threshold)

    @property
    def hits(self) -> NDArray[np.bool_]:
        return np.append(~self.ignored, False)[self.objects]

    @property
    def false(self) -> NDArray[np.bool_]:
        return self.objects == NOTHING

    @property
    def missed(self) -> NDArray[np.bool_]:
        """For each object."""
        missed = ~self.ignored
        missed[self.objects[self.hits]] = False
        return missed

    def by_class(self) -> dict[str, Ranked]:
        """For each class that has an object to find, or a detection that counts."""
        classes, results, hits = self.dataset.classes, self.results, self.hits
        rows = np.flatnonzero(hits | self.false)
        rows = rows[np.lexsort((-results["score"][rows], results["label"][rows]))]
        starts = np.searchsorted(results["label"][rows], np.arange(len(classes) + 1))
        wanted = np.bincount(self.dataset.objects["label"][~self.ignored], minlength=len(classes))
        parts = (rows[start:end] for start, end in pairwise(starts))
        return {
            name: Ranked(results["score"][own], hits[own], results["image"][own], count)
            for name, own, count in zip(classes, parts, wanted.tolist(), strict=True)
            if count or len(own)
        }


def ignored_objects(dataset: Dataset, masks: bool = False) -> NDArray[np.bool_]:
    """Those that need not be found. A detection on one counts neither for nor against."""
    ignored = dataset.objects["crowd"] | dataset.objects["difficult"]
    return ignored | ~dataset.masked if masks else ignored


def nearest_objects(
    dataset: Dataset, results: NDArray[np.void], any_class: bool = False
) -> tuple[Array, Array]:
    """Each result's best box IoU with an object of its class, and that object or `NOTHING`."""
    owners, true_owners = (
        each["image"] if any_class else each["image"] * len(dataset.classes) + each["label"]
        for each in (results, dataset.objects)
    )
    order = np.argsort(true_owners, kind="stable")
    first = np.searchsorted(true_owners[order], owners)
    count = np.searchsorted(true_owners[order], owners, side="right") - first
    best, nearest = np.zeros(len(results)), np.full(len(results), NOTHING)
    # Round n compares every box with its owner's nth object: no pair matrix is built.
    rows = np.arange(len(results))
    for place in range(count.max(initial=0)):
        rows = rows[count[rows] > place]
        objects = order[first[rows] + place]
        overlap = box_iou(results["box"][rows], dataset.objects["box"][objects])
        better = overlap > best[rows]
        best[rows[better]], nearest[rows[better]] = overlap[better], objects[better]
    return best, nearest
