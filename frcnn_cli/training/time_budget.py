"""A run's clock, and how its `--minutes` are shared between steps, validation and saving."""

import math
import time
from typing import Any

FINE_TUNING_ENDS, POSITIVES_END, MINING_ENDS = 0.5, 0.66, 0.86
"""Where R-CNN's and SPP-net's stages end, as shares of the minutes. Validation has the rest."""
WRAP_UP_SECONDS = 6


class TimeBudget:
    """With no `minutes` it only keeps time.

    `started` is when, by `time.monotonic`, this process began to spend the run's time. The
    optimiser's steps get `steps_share` of the minutes, where stages of another kind follow them.
    """

    def __init__(self, minutes: float | None, started: float, steps_share: float = 1) -> None:
        self._deadline = 60 * (minutes or math.inf)
        self._started, self._steps_share = started, steps_share
        self._spent_earlier = 0.0
        self.seconds_per_step = 0.0
        """A moving average."""

    def seconds(self) -> float:
        """The time that the run has taken, in this process and before it was resumed."""
        return self._spent_earlier + time.monotonic() - self._started

    def seconds_left(self) -> float:
        return self._deadline - self.seconds()

    def is_before(self, share: float) -> bool:
        """Whether less than `share` of the minutes has been spent."""
        return self.seconds() < share * self._deadline

    def record_step(self, seconds: float) -> None:
        self.seconds_per_step = 0.9 * (self.seconds_per_step or seconds) + 0.1 * seconds

    def progress_after(self, progress: float, seconds: float, validation_seconds: float) -> float:
        """`progress` (0 to 1) after a step of `seconds`, which takes its share of the free time."""
        reserve = min(1.2 * validation_seconds + WRAP_UP_SECONDS, self._deadline / 3)
        free = self.seconds_left() - max(reserve, (1 - self._steps_share) * self._deadline)
        if free < self.seconds_per_step:
            return 1.0
        return progress + (1 - progress) * seconds / (seconds + free)

    def affords_validation(self, seconds: float, steps_since_last: int) -> bool:
        """Whether a validation of `seconds` leaves enough for training, and for the final one."""
        if math.isinf(self._deadline):
            return True
        # With thousands of regions, detecting costs more than learning.
        trained_enough = steps_since_last * self.seconds_per_step >= 4 * seconds
        return trained_enough and self.seconds_left() > 3 * seconds

    def must_wrap_up(self) -> bool:
        """Whether there is only time left to save."""
        return self.seconds_left() <= min(WRAP_UP_SECONDS - 1, self._deadline / 20)

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._spent_earlier = state["seconds"]
