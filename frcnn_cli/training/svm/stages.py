"""What follows fine-tuning in R-CNN and SPP-net: box regressors, then SVMs."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import torch

from frcnn_cli.console import counted, notice, track
from frcnn_cli.geometry import Array, box_sides, shared_area
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.models.transfer import reconfigure
from frcnn_cli.ops.matching import IGNORED_COVER
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunConfig
from frcnn_cli.training.setup.plan import TrainingData
from frcnn_cli.training.svm.linear_models import NEVER, MinedSvm, fit_ridge, gain_for
from frcnn_cli.training.svm.region_features import RegionFeatures
from frcnn_cli.training.time_budget import MINING_ENDS, POSITIVES_END, TimeBudget

LEAST_IMAGES = 8
NEGATIVE_IOU, REGRESSED_IOU = 0.3, 0.6
PAIRS_PER_OBJECT, PAIRS_PER_CLASS = 8, 3000
"""Limits on the box regressors' examples, which bound their memory and time."""


def fit_svms(
    tuned: DetectionModel, config: RunConfig, data: TrainingData, budget: TimeBudget
) -> DetectionModel:
    """The run's final model: `tuned`, with SVMs and box regressors in place of its softmax."""
    assert data.proposals
    features = RegionFeatures(tuned, data.train, data.proposals)
    model = reconfigure(tuned, config.model, len(config.classes))
    SvmStages(model, features, config.recipe, budget.is_before).fit()
    return model


class SvmStages:
    def __init__(
        self,
        model: DetectionModel,
        features: RegionFeatures,
        recipe: Recipe,
        has_time: Callable[[float], bool],
    ) -> None:
        """`has_time` tells whether a given share of the run's minutes is still to be reached."""
        assert isinstance(model.roi_heads, StandardRoIHeads)
        self.head, self.box_coder = model.roi_heads.box_head, model.roi_heads.box_coder
        self.config, self.features = self.head.config, features
        self.rng, self.has_time = np.random.default_rng(recipe.seed), has_time
        self.positive_weight = recipe.svm_positive_weight
        self.classes = features.dataset.classes

    def _images(self, title: str, until: float, order: Array) -> Iterator[int]:
        notice(title)
        for done, image in enumerate(track(order.tolist(), len(order), title)):
            if done >= LEAST_IMAGES and not self.has_time(until):
                notice(f"Out of time for this stage after {counted(done, 'image')}")
                return
            yield image

    @torch.no_grad()
    def fit(self) -> None:
        """Write the fitted models into the head's last layers."""
        positives, pairs = self._collect()
        if self.config.regression != "none":
            self._regress(pairs)
        pairs.clear()
        self.head.logits.weight.zero_()
        self.head.logits.bias.fill_(NEVER)
        svms = self._mine(positives) if positives else {}
        if lacking := [name for label, name in enumerate(self.classes) if label not in svms]:
            notice(f"No SVM could be fitted for {', '.join(lacking)}; none of these will be found.")

    def _rare_first(self) -> Array:
        """The images with objects, in an order that gives every class its turn early."""
        objects = self.features.dataset.objects
        objects = self.rng.permutation(objects[~objects["crowd"]])
        turns = np.empty(len(objects))
        for label in np.unique(objects["label"]):
            own = objects["label"] == label
            turns[own] = np.arange(own.sum())
        return np.array(list(dict.fromkeys(objects["image"][turns.argsort(kind="stable")])))

    def _collect(self) -> tuple[dict[int, list[Array]], dict[int, list[tuple[Array, Array]]]]:
        """By class: the true boxes' features; and nearby proposals' features and deltas."""
        positives: dict[int, list[Array]] = defaultdict(list)
        pairs: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        for image in self._images("Features of the objects", POSITIVES_END, self._rare_first()):
            objects, proposals, overlaps = self.features.regions(image)
            real = np.flatnonzero(~objects["crowd"])
            near, owners = [], []
            for own in real if self.config.regression != "none" else ():
                if len(pairs[objects["label"][own]]) < PAIRS_PER_CLASS:
                    fits = (overlaps[:, own] > REGRESSED_IOU) & (overlaps.argmax(axis=1) == own)
                    chosen = self.rng.permutation(np.flatnonzero(fits))[:PAIRS_PER_OBJECT]
                    near += [objects["box"][own], *proposals[chosen]]
                    owners += [own] * (1 + len(chosen))
            boxes = np.array([*objects["box"][real], *near])
            hidden, pooled = self.features.of(image, boxes)
            for label, row in zip(objects["label"][real], hidden, strict=False):
                positives[label].append(row.copy())
            ends = torch.tensor(objects["box"][owners]), torch.tensor(boxes[len(real) :])
            deltas = self.box_coder.encode(*ends).numpy()
            rows = pooled[len(real) :].astype(np.float16)
            for label, *pair in zip(objects["label"][owners], rows, deltas, strict=True):
                pairs[label].append((pair[0], pair[1]))
        return positives, pairs

    def _regress(self, pairs: dict[int, list[tuple[Array, Array]]]) -> None:
        notice("Ridge regression of the boxes")
        layer = self.head.deltas
        weights, biases = (each.zero_().unflatten(0, (-1, 4)) for each in layer.parameters())
        for label, examples in pairs.items():
            features, deltas = (np.array(part, np.float32) for part in zip(*examples, strict=True))
            gain = gain_for([features])
            weight, bias = fit_ridge(gain * features, deltas)
            weights[label], biases[label] = torch.tensor(gain * weight), torch.tensor(bias)

    def _mine(self, positives: dict[int, list[Array]]) -> dict[int, MinedSvm]:
        stacked = {label: np.array(rows) for label, rows in positives.items()}
        gain = gain_for(list(stacked.values()))
        svms = {
            label: MinedSvm(gain * rows, self.positive_weight) for label, rows in stacked.items()
        }
        order, mined = self.rng.permutation(len(self.features.dataset)), 0
        for image in self._images("SVMs, mining hard negatives", MINING_ENDS, order):
            objects, proposals, overlaps = self.features.regions(image)
            mined += 1
            if not len(proposals):
                continue
            hidden = gain * self.features.of(image, proposals)[0]
            inside = shared_area(proposals[:, None], objects["box"])
            crowded = inside > IGNORED_COVER * box_sides(proposals).prod(axis=1, keepdims=True)
            near = (overlaps >= NEGATIVE_IOU) | (crowded & objects["crowd"])
            for label, svm in svms.items():
                svm.offer(hidden[~near[:, objects["label"] == label].any(axis=1)])
        for label, svm in svms.items():
            svm.refit()
            if svm.fitted:
                # Time may have let the two passes see unequal shares of the images.
                found = len(svm.positives) / np.sum(self.features.dataset.objects["label"] == label)
                weights, bias = svm.calibrated(found * len(order) / mined)
                self.head.logits.weight[label + 1] = torch.tensor(gain * weights)
                self.head.logits.bias[label + 1] = bias
        return {label: svm for label, svm in svms.items() if svm.fitted}
