"""How far along a run is, by its count of steps or by its clock."""

import math
import time

from frcnn_cli.training.checkpoint import State
from frcnn_cli.training.recipe import Recipe

FINE_TUNING_ENDS, POSITIVES_END, MINING_ENDS = 0.5, 0.66, 0.86
"""Where R-CNN's and SPP-net's stages end, as shares of the minutes. Validation has the rest."""
WRAP_UP_SECONDS = 6
TRAINED_PER_VALIDATED = 6
"""Short epochs skip validation until this many images were trained on for each that it takes."""


class Pace:
    def __init__(
        self,
        recipe: Recipe,
        state: State,
        per_epoch: int,
        validation_images: int,
        started: float,
        steps_share: float = 1,
    ) -> None:
        """`started` is when, by `time.monotonic`, this process began to spend the run's time.

        The steps get `steps_share` of the minutes, where stages of another kind follow them.
        """
        self._state, self._steps_share = state, steps_share
        self._steps = recipe.steps or (recipe.epochs and recipe.epochs * per_epoch)
        self._deadline = 60 * (recipe.minutes or math.inf)
        self._validation_steps = validation_images / recipe.batch_size
        self._zero = started - state.seconds
        self._seconds_per_step = 0.0

    def seconds(self) -> float:
        return time.monotonic() - self._zero

    def seconds_to_deadline(self) -> float:
        return self._deadline - self.seconds()

    def is_before(self, share: float) -> bool:
        return self.seconds() < share * self._deadline

    def seconds_left(self) -> float:
        if self._steps:
            return (self._steps - self._state.step) * self._seconds_per_step
        return max(0, self.seconds_to_deadline())

    def progress_after(self, step_seconds: float) -> float:
        """From 0 to 1. Under a deadline, each step takes its share of the time still free."""
        state = self._state
        self._seconds_per_step = 0.9 * (self._seconds_per_step or step_seconds) + 0.1 * step_seconds
        if self._steps:
            return state.step / self._steps
        reserve = min(1.2 * self._validation_seconds() + WRAP_UP_SECONDS, self._deadline / 3)
        left = self.seconds_to_deadline() - max(reserve, (1 - self._steps_share) * self._deadline)
        if left < self._seconds_per_step:
            return 1.0
        return state.progress + (1 - state.progress) * step_seconds / (step_seconds + left)

    def _validation_seconds(self) -> float:
        # Until it has been timed, suppose that validating an image costs as much as learning it.
        return self._state.validation_seconds or self._seconds_per_step * self._validation_steps

    def may_go_on_validating(self) -> bool:
        return self.seconds_to_deadline() > min(WRAP_UP_SECONDS - 1, self._deadline / 20)

    def validation_is_due(self) -> bool:
        steps = self._state.step - self._state.validated_step
        leaves_time_for_the_last = self.seconds_to_deadline() > 3 * self._validation_seconds()
        if not self._steps and steps * self._seconds_per_step < 4 * self._validation_seconds():
            return False  # With thousands of regions, detecting costs more than learning.
        return steps >= TRAINED_PER_VALIDATED * self._validation_steps and leaves_time_for_the_last
