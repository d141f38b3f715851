"""How much a score depends on the images that happened to be drawn (Efron, 1979)."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import stdtrit

from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.coco_ap import IOUS
from frcnn_cli.evaluation.localisation import image_accuracies
from frcnn_cli.evaluation.matches import Matches, Ranked
from frcnn_cli.geometry import Array

RESAMPLES = 500
LEAST_GROUPS = 6
"""With fewer, even a win in every one of them comes by chance more than once in 20."""
_RECALL_STEPS = {"voc07": 10, "voc12": None}
_MOST_CELLS = 2**21


class Bootstrap:
    """Draws whole `groups` of images with replacement, the same draws for every model."""

    def __init__(self, groups: NDArray[np.int64], seed: int = 0) -> None:
        self.groups, count = groups, int(groups.max()) + 1
        rng = np.random.default_rng(seed)
        self.draws = np.empty((count, RESAMPLES), np.float32)
        """How often each group is in each resample."""
        for column in self.draws.T:
            column[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def scores(self, assessment: Assessment) -> Array:
        """The metric's main figure in each resample; NaN in one that holds no object."""
        with np.errstate(invalid="ignore"):
            if assessment.metric == "imagenet-loc":
                images, accuracies = image_accuracies(assessment.dataset, assessment.guesses)
                draws = self.draws[self.groups[images]]
                return accuracies @ draws / draws.sum(axis=0)
            coco, steps = assessment.coco, _RECALL_STEPS.get(assessment.metric, 100)
            each_iou = (
                coco.matches(IOUS, coco.limit) if assessment.follows_coco else [assessment.matches]
            )
            aps = np.array([ap for each in each_iou for ap in self._class_aps(each, steps)])
            return np.nansum(aps, axis=0) / np.isfinite(aps).sum(axis=0)

    def noise(self, assessment: Assessment, gaps: Array, false_alarms: float) -> float | None:
        """The gap that chance exceeds in this share of cases, from the `gaps` in the resamples.

        None where too few groups hold an object.
        """
        holders = assessment.dataset.objects["image"][~assessment.matches.ignored]
        if (count := len(np.unique(self.groups[holders]))) < LEAST_GROUPS:
            return None
        spread = np.nan_to_num(gaps - np.nanmean(gaps))
        # Student's t allows for few groups, and for a gap that rests on few of them, as a rare
        # class's does (Satterthwaite, 1946).
        influence = (self.draws @ spread) ** 2
        unevenness = (influence**2).sum() / (influence.sum() ** 2 or 1) - 1 / len(influence)
        freedom = 2 / max(unevenness, 2 / (count - 1))
        deviation = np.nanstd(gaps) * np.sqrt(count / (count - 1))
        return float(deviation * stdtrit(freedom, 1 - false_alarms / 2))

    def _class_aps(self, matches: Matches, steps: int | None) -> Iterator[Array]:
        dataset, wanted = matches.dataset, ~matches.ignored
        images, labels = dataset.objects["image"][wanted], dataset.objects["label"][wanted]
        objects = self._counter(labels, images, len(dataset.classes)) @ self.draws
        ranked = matches.by_class()
        for label in np.unique(labels).tolist():
            yield self._ap(ranked[dataset.classes[label]], objects[label], steps)

    def _counter(self, rows: Array, images: Array, height: int) -> csr_array:
        """Times `draws`, it gives how many items each row has in each resample."""
        ones = np.ones(len(rows), np.float32)
        return csr_array((ones, (rows, self.groups[images])), (height, len(self.draws)))

    def _ap(self, ranked: Ranked, objects: Array, steps: int | None) -> Array:
        """At `steps + 1` recall points, or as an area. Only the ranks of hits matter to AP."""
        hits = np.flatnonzero(ranked.hits)
        ap = np.where(objects > 0, 0.0, np.nan)
        if not len(hits):
            return ap
        ranks = np.arange(hits[-1] + 1)
        since_last_hit = self._counter(
            np.searchsorted(hits, ranks), ranked.images[ranks], len(hits)
        )
        width = max(1, _MOST_CELLS // len(hits))
        for part in (slice(start, start + width) for start in range(0, RESAMPLES, width)):
            draws = self.draws[:, part]
            found = draws[self.groups[ranked.images[hits]]].cumsum(axis=0)
            precision = found / np.maximum((since_last_hit @ draws).cumsum(axis=0), 1)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            reached = found / objects[part]
            if steps:
                reached = (np.floor(found * steps / objects[part]) + 1) / (steps + 1)
            ap[part] += (envelope * np.diff(reached, axis=0, prepend=np.float32(0))).sum(axis=0)
        return ap
