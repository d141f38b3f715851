"""Model selection: which of a run's weights are its best."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from numpy.typing import NDArray

from frcnn_cli.evaluation.results import RESULT
from frcnn_cli.training.validation import Validation


class BestWeights:
    """Until a whole validation has scored some, the newest weights are the best.

    `score` gives the mAP of a table of detections on the first so many validation images.
    """

    def __init__(self, score: Callable[[NDArray[np.void], int], float | None]) -> None:
        self._score = score
        self.step = 0
        self.map: float | None = None
        """On all the validation images; None where the best weights have no such score."""
        self._detections: NDArray[np.void] | None = None

    def offer(self, step: int, validation: Validation | None) -> bool:
        """Whether the weights after `step` are the new best, which is then on record."""
        if not self._is_beaten_by(validation):
            return False
        self.step = step
        self.map = validation.whole_map if validation else None
        self._detections = validation.detections if validation else None
        return True

    def _is_beaten_by(self, validation: Validation | None) -> bool:
        if self.map is None:
            return True
        if validation is None or validation.map is None:
            return False
        if validation.is_whole:
            return validation.map >= self.map
        # One that was cut short meets the best on the images that it reached.
        if self._detections is None:
            return False
        return validation.map >= (self._score(self._detections, validation.images) or 0)

    def state_dict(self) -> dict[str, Any]:
        table = self._detections
        rows = None if table is None else torch.tensor(structured_to_unstructured(table))
        return {"best_step": self.step, "best_map": self.map, "best_detections": rows}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.map, rows = state["best_step"], state["best_map"], state["best_detections"]
        if rows is not None:
            self._detections = unstructured_to_structured(rows.numpy(), RESULT)
