"""Model selection: which of a run's weights are its best."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from frcnn_cli.evaluation.results import RESULT, has_masks, with_masks
from frcnn_cli.training.run_folder import Scores
from frcnn_cli.training.validation import Validation


class BestWeights:
    """Until a whole validation has scored some, the newest weights are the best.

    `rescore` gives a validation's scores on only the first so many of its images.
    """

    def __init__(self, rescore: Callable[[Validation, int], Scores | None]) -> None:
        self._rescore = rescore
        self.step = 0
        self.scores: Scores | None = None
        """On all the validation images; None where the best weights have no such score."""
        self._validation: Validation | None = None

    def offer(self, step: int, validation: Validation | None) -> bool:
        """Whether the weights after `step` are the new best, which is then on record."""
        if not self._is_beaten_by(validation):
            return False
        self.step, self._validation = step, validation
        self.scores = validation.whole_scores if validation else None
        return True

    def _is_beaten_by(self, validation: Validation | None) -> bool:
        if self.scores is None:
            return True
        if validation is None or validation.scores is None:
            return False
        if validation.is_whole:
            return validation.scores.merit >= self.scores.merit
        # One that was cut short meets the best on the images that it reached.
        if self._validation is None:
            return False
        on_those = self._rescore(self._validation, validation.images)
        return validation.scores.merit >= (on_those.merit if on_those else 0)

    def state_dict(self) -> dict[str, Any]:
        (boxes, masks), rows, run_lengths = self.scores or (None, None), None, None
        if self._validation:
            table = self._validation.detections
            rows = torch.tensor(
                structured_to_unstructured(table[list(RESULT.names or ())].astype(RESULT))
            )
            run_lengths = table["mask"].tolist() if has_masks(table) else None
        return {
            "best_step": self.step,
            "best_map": boxes,
            "best_mask_map": masks,
            "best_detections": rows,
            "best_run_lengths": run_lengths,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, boxes, masks = state["best_step"], state["best_map"], state["best_mask_map"]
        self.scores = None if boxes is None else Scores(boxes, masks)
        if (rows := state["best_detections"]) is not None:
            table = unstructured_to_structured(rows.numpy(), RESULT)
            if (run_lengths := state["best_run_lengths"]) is not None:
                table = with_masks(table, run_lengths)
            self._validation = Validation(boxes, 0, True, table, masks)
