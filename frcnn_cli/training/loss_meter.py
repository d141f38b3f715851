"""The mean losses and the speed of the steps since the last report."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.distributed import ProcessGroup


class Reading(NamedTuple):
    losses: dict[str, float]
    steps_per_second: float


class LossMeter:
    """`clock` gives the time in seconds."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.restart()

    def restart(self) -> None:
        self._steps: list[dict[str, Tensor]] = []
        self.since = self._clock()

    def add(self, losses: dict[str, Tensor]) -> None:
        self._steps.append(losses)

    def read(self, group: ProcessGroup) -> Reading:
        """Average over the steps and the process group, and start afresh. Waits for the device."""
        steps, began = self._steps, self.since
        own = {name: torch.stack([each[name] for each in steps]).mean().item() for name in steps[0]}
        shares = group.gather(own)
        losses = {name: fmean(share[name] for share in shares) for name in own}
        self.restart()
        return Reading(losses, len(steps) / (self.since - began))
