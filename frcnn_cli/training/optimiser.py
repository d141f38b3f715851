"""The optimiser step: forward and backward under mixed precision, clipping, and the update."""

from typing import Any

import torch
from torch import Tensor, nn

from frcnn_cli.models.backbones.base import PretrainedPart
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.layers.depthwise import speed_up_depthwise
from frcnn_cli.ops.nms import nms_kernel
from frcnn_cli.training.collate import Batch
from frcnn_cli.training.ddp import replicate
from frcnn_cli.training.layers import spare_activation_copies, widen_single_columns
from frcnn_cli.training.mixed_precision import autocast_dtype
from frcnn_cli.training.objective import MaskObjective, Objective
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.schedule import learning_rate_factor

SGD_MOMENTUM = 0.9


def build_optimiser(objective: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Each parameter group holds its `peak` rate.

    Pretrained layers get a share of the rate. Biases and norms have no weight decay, and under
    SGD they have twice the rate (Girshick 2015, section 2.3).
    """
    parts = [part for part in objective.modules() if isinstance(part, PretrainedPart)]
    pretrained = {parameter for part in parts for parameter in part.parameters()}
    by_kind: dict[tuple[bool, bool], list[Tensor]] = {}
    for weight in objective.parameters():
        if weight.requires_grad:
            by_kind.setdefault((weight in pretrained, weight.dim() > 1), []).append(weight)
    groups = [
        {
            "params": weights,
            "peak": recipe.learning_rate
            * (recipe.pretrained_rate_share if is_pretrained else 1)
            * (2 if recipe.optimiser == "sgd" and not is_matrix else 1),
            "weight_decay": recipe.weight_decay if is_matrix else 0.0,
        }
        for (is_pretrained, is_matrix), weights in by_kind.items()
    ]
    if recipe.optimiser == "sgd":
        sgd = torch.optim.SGD(groups, momentum=SGD_MOMENTUM, fused=True)
        # Fused SGD would leave these uninitialised if the gradient scaler skipped the first step.
        for weights in by_kind.values():
            for each in weights:
                sgd.state[each]["momentum_buffer"] = torch.zeros_like(each)
        return sgd
    return torch.optim.AdamW(groups, fused=True)


class OptimiserStep:
    """Trains `model`, which must be in training mode, and swaps in layers that suit training.

    `replicated` wraps it in DDP, which gives every process the main process's weights.
    """

    def __init__(
        self,
        model: DetectionModel,
        recipe: Recipe,
        device: torch.device,
        replicated: bool = False,
        teacher_width: int = 0,
    ) -> None:
        self.model, self.recipe, self.device = model, recipe, device
        kind = MaskObjective if recipe.freeze == "boxes" else Objective
        objective = kind(model, teacher_width, replicated).to(device)
        spare_activation_copies(model)
        if device.type == "cpu":
            speed_up_depthwise(model)
            widen_single_columns(model)
        self.imitation = objective.imitation
        self.objective = replicate(objective, device) if replicated else objective
        self.optimizer = build_optimiser(objective, recipe)
        self.dtype = autocast_dtype(recipe.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

    @property
    def learning_rate(self) -> float:
        """The highest among the parameter groups, as of the latest step."""
        return max(group["lr"] for group in self.optimizer.param_groups)

    def step(self, batch: Batch, step: int, progress: float) -> dict[str, Tensor]:
        """Learn from one batch, at the rate due at a stage's `step` and `progress`.

        The losses stay on the device, so nothing waits for it.
        """
        factor = learning_rate_factor(self.recipe, step, progress)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * factor
        pixels, *labelling = batch.to(self.device)
        images = self.model.preprocess.normalise(pixels.permute(0, 3, 1, 2).float())
        with (
            torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None),
            nms_kernel("numba"),
        ):
            losses = self.objective(images, *labelling)
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.objective.parameters(), self.recipe.max_gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}

    def _stateful(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}
        return parts | ({"imitation": self.imitation} if self.imitation else {})

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            if state[name]:  # A scaler that was switched off has no state.
                part.load_state_dict(state[name])
