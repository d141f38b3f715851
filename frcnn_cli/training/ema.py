"""The exponential moving average (EMA) of the weights, which is what gets validated and saved."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from frcnn_cli.models.detectors.base import DetectionModel


class ModelEma:
    """`module` averages `model` over about the last `span` (a share) of the steps so far.

    The update is torch's. Its `AveragedModel` and timm's `ModelEmaV3` would walk both models at
    every step, frozen layers included; this lists the tensors that change once.
    """

    def __init__(self, model: DetectionModel, span: float) -> None:
        self.module = copy.deepcopy(model).eval().requires_grad_(False)
        self._span = span
        names = [name for name, weight in model.named_parameters() if weight.requires_grad]
        names += [name for name, _ in model.named_buffers() if ".running_" in name]
        current, averaged = model.state_dict(), self.module.state_dict()
        self._current: list[Tensor] = [current[name] for name in names]
        self._averaged: list[Tensor] = [averaged[name] for name in names]

    def reset(self, model: DetectionModel) -> None:
        self.module.load_state_dict(model.state_dict())

    def update(self, step: int) -> None:
        """Take in the weights that `step`, counted from 0, has left."""
        decay = 1 - 1 / (1 + self._span * step)
        get_ema_multi_avg_fn(decay)(self._averaged, self._current, step)

    def is_finite(self) -> bool:
        return bool(torch.stack([tensor.isfinite().all() for tensor in self._averaged]).all())

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.module.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.module.load_state_dict(state["average"])
