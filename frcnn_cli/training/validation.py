"""Scoring a run's weights on its validation images."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.evaluation.results import MASK_AP, has_masks, tabulate
from frcnn_cli.evaluation.scoring import detect_share, join_shares, score_table
from frcnn_cli.inference.backends.torch_backend import TorchBackend
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.training.run_folder import RunConfig, Scores
from frcnn_cli.training.setup.plan import TrainingData
from frcnn_cli.training.setup.tiles import tiles_to_detect
from frcnn_cli.training.time_budget import TimeBudget

MOST_IMAGES, MOST_TILES = 500, 2000
IMAGES_PER_MINUTE = 40
TRAINED_PER_VALIDATED = 6
"""Short epochs skip validation until this many images were trained on for each that it takes."""


class Validation(NamedTuple):
    map: float | None
    """On the first `images` validation images. None where those hold no object."""
    images: int
    is_whole: bool
    """False where the time ran out before the last image."""
    detections: NDArray[np.void]
    """`RESULT` or `MASK_RESULT` records."""
    mask_map: float | None = None

    @property
    def scores(self) -> Scores | None:
        return None if self.map is None else Scores(self.map, self.mask_map)

    @property
    def whole_scores(self) -> Scores | None:
        return self.scores if self.is_whole else None


class Validator:
    """Scores on one fixed sample of the validation set, which may be empty."""

    def __init__(
        self, config: RunConfig, data: TrainingData, device: torch.device, budget: TimeBudget
    ) -> None:
        costs, most = np.ones(len(data.validation)), float(MOST_IMAGES)
        if config.tile:  # Each tile is as much work as an image.
            costs, most = tiles_to_detect(data.validation, config.tile), MOST_TILES
        most = min(most, IMAGES_PER_MINUTE * (config.recipe.minutes or math.inf))
        order = np.random.default_rng(0).permutation(len(costs))
        chosen = order[np.cumsum(costs[order]) - costs[order] < most]
        self.dataset = data.validation.subset(chosen)
        self.metric, self._proposals, self._classes = data.metric, data.proposals, config.classes
        self._device, self._budget, self._tile = device, budget, config.tile
        self._half = device.type == "cuda" and config.recipe.precision != "float32"
        self._batches = float(costs[chosen].sum()) / config.recipe.batch_size
        self.latest_step = 0
        self._latest_seconds: float | None = None

    def expected_seconds(self) -> float:
        # Until it has been timed, suppose that validating an image costs as much as learning it.
        return self._latest_seconds or self._budget.seconds_per_step * self._batches

    def is_due(self, step: int) -> bool:
        """Whether the epoch that ends with `step` should be followed by a validation."""
        steps = step - self.latest_step
        affordable = self._budget.affords_validation(self.expected_seconds(), steps)
        return affordable and steps >= TRAINED_PER_VALIDATED * self._batches

    def validate(self, model: DetectionModel, step: int, group: ProcessGroup) -> Validation | None:
        """Every process of `group` takes a share. None where there are no validation images."""
        if not len(self.dataset):
            return None
        began, share = self._budget.seconds(), []
        info = ModelInfo(model.config, self._classes, tile=self._tile)
        backend = TorchBackend(model, info, self._device, half=self._half)
        for each in detect_share(backend, self.dataset, group, self._proposals):
            share.append(each)
            if self._budget.must_wrap_up():
                break
        found = join_shares(share, group)
        self.latest_step, self._latest_seconds = step, self._budget.seconds() - began
        detections, images = tabulate(found, self.dataset.classes), len(found)
        return self._scored(detections, images)

    def _scored(self, detections: NDArray[np.void], images: int) -> Validation:
        boxes = self.score(detections, images, self.metric)
        both = has_masks(detections) and self.dataset.masked.any()
        masks = self.score(detections, images, MASK_AP) if both else None
        return Validation(boxes, images, images == len(self.dataset), detections, masks)

    def score(self, detections: NDArray[np.void], images: int, metric: str) -> float | None:
        """The mAP of `detections` on the first `images` validation images."""
        first = self.dataset.subset(range(images))
        return score_table(first, detections[detections["image"] < images], metric).map

    def rescore(self, earlier: Validation, images: int) -> Scores | None:
        """The scores of an earlier validation on only the first `images`."""
        return self._scored(earlier.detections, images).scores

    def state_dict(self) -> dict[str, Any]:
        return {"validated_step": self.latest_step, "validation_seconds": self._latest_seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.latest_step = state["validated_step"]
        self._latest_seconds = state["validation_seconds"]
