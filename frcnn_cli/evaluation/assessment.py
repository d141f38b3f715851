"""A table of detections judged by one metric. Each part is computed once, when first needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.coco_ap import CocoEvaluation
from frcnn_cli.evaluation.localisation import is_guess, localisation_score
from frcnn_cli.evaluation.matches import MATCH_IOU, Matches
from frcnn_cli.evaluation.results import MASK_AP, Predictions, Score
from frcnn_cli.evaluation.voc_ap import voc_matches, voc_score


@dataclass(frozen=True, eq=False)
class Assessment:
    dataset: Dataset
    found: Predictions
    metric: str

    @cached_property
    def results(self) -> NDArray[np.void]:
        """The detections of the dataset's classes, under its labels."""
        return self.found.within(self.dataset.classes)

    @property
    def guesses(self) -> NDArray[np.void]:
        """For `imagenet-loc`. A guess of a class that the dataset lacks is one of the five."""
        return self.found.where(is_guess(self.found.table)).within(self.dataset.classes)

    @property
    def follows_coco(self) -> bool:
        return self.metric in ("coco-ap", MASK_AP)

    @cached_property
    def coco(self) -> CocoEvaluation:
        return CocoEvaluation(self.dataset, self.results, masks=self.metric == MASK_AP)

    @cached_property
    def matches(self) -> Matches:
        """At an IoU of 0.5, by the metric's own rule."""
        if self.follows_coco:
            return self.coco.matches([MATCH_IOU])[0]
        return voc_matches(self.dataset, self.results)

    @cached_property
    def score(self) -> Score:
        if self.metric == "imagenet-loc":
            return localisation_score(self.dataset, self.guesses)
        return self.coco.score if self.follows_coco else voc_score(self.matches, self.metric)

    @property
    def ap50_by_class(self) -> dict[str, float]:
        """A VOC metric's own, and else COCO's."""
        return self.score.per_class if self.metric.startswith("voc") else self.coco.ap50_by_class
