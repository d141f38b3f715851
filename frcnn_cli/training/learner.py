"""The optimisation step: its rate, its optimiser, and a running average of the weights."""

import copy
import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from frcnn_cli.models.backbone import PretrainedPart
from frcnn_cli.models.network import Network
from frcnn_cli.ops.depthwise import speed_up_depthwise
from frcnn_cli.ops.matching import Targets
from frcnn_cli.ops.nms import nms_kernel
from frcnn_cli.training.batches import Batch
from frcnn_cli.training.ddp import replicate
from frcnn_cli.training.objective import Objective
from frcnn_cli.training.recipe import Recipe

MOST_WARMUP_SHARE = 0.1


def rate_share(recipe: Recipe, step: int, progress: float) -> float:
    """The share of the peak learning rate to use, `progress` of the way through the run."""
    warmup = min(1.0, max((step + 1) / recipe.warmup_steps, progress / MOST_WARMUP_SHARE))
    if recipe.rate_drops:
        return warmup * 0.1 ** sum(progress >= drop for drop in recipe.rate_drops)
    cosine = (1 + math.cos(math.pi * min(progress, 1.0))) / 2
    return warmup * (recipe.final_rate_share + (1 - recipe.final_rate_share) * cosine)


class Learner:
    """Takes a model in training mode."""

    def __init__(
        self,
        model: Network,
        recipe: Recipe,
        device: torch.device,
        replicated: bool = False,
        teacher_width: int = 0,
    ) -> None:
        objective = Objective(model, teacher_width).to(device)
        self.model, self.imitation = model, objective.imitation
        self.objective = replicate(objective) if replicated else objective
        self.average = copy.deepcopy(self.model).eval().requires_grad_(False)
        _spare_copies(self.model)
        if device.type == "cpu":
            speed_up_depthwise(self.model)
        self.recipe, self.device = recipe, device
        optimiser: Any = torch.optim.AdamW
        if recipe.optimiser == "sgd":
            optimiser = partial(torch.optim.SGD, momentum=0.9)
        self.optimizer = optimiser(self._parameter_groups(), fused=True)
        self.mixed = device.type == "cuda"
        native_bfloat = self.mixed and torch.cuda.is_bf16_supported(including_emulation=False)
        self.dtype = torch.bfloat16 if native_bfloat else torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.mixed and not native_bfloat)
        self._followed, self._following = _changing(self.model, self.average)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        parts = [part for part in self.model.modules() if isinstance(part, PretrainedPart)]
        pretrained = {parameter for part in parts for parameter in part.parameters()}
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for weight in self.objective.parameters():
            if weight.requires_grad:
                groups.setdefault((weight in pretrained, weight.dim() > 1), []).append(weight)
        return [
            {
                "params": weights,
                "peak": self.recipe.learning_rate
                * (self.recipe.pretrained_rate_share if old else 1)
                * (2 if self.recipe.optimiser == "sgd" and not matrix else 1),
                "weight_decay": self.recipe.weight_decay if matrix else 0.0,
            }
            for (old, matrix), weights in groups.items()
        ]

    def step(self, batch: Batch, step: int, progress: float) -> dict[str, Tensor]:
        """Learn from one batch. The losses stay on the device, so nothing waits for it."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate_share(self.recipe, step, progress)
        pixels, sizes, *targets = (
            tensor.to(self.device, non_blocking=True)
            for tensor in (batch.pixels, batch.sizes, *batch.targets)
        )
        extras = (
            None if tensor is None else tensor.to(self.device, non_blocking=True)
            for tensor in (batch.proposals, batch.hints)
        )
        images = self.model.preprocess.normalise(pixels.permute(0, 3, 1, 2).float())
        with (
            torch.autocast(self.device.type, self.dtype, enabled=self.mixed),
            nms_kernel("torchvision" if self.mixed else "numba"),
        ):
            losses = self.objective(images, sizes, Targets(*targets), *extras)
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.objective.parameters(), self.recipe.max_gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        pull = 1 / (1 + self.recipe.average_over * step)
        torch._foreach_lerp_(self._following, self._followed, pull)
        return {name: loss.detach() for name, loss in losses.items()}

    def is_finite(self) -> bool:
        return bool(torch.stack([tensor.isfinite().all() for tensor in self._following]).all())

    def _stateful(self) -> dict[str, Any]:
        names = ("model", "average", "optimizer", "scaler", "imitation")
        return {name: part for name in names if (part := getattr(self, name))}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            if state[name]:  # A scaler that was switched off has no state.
                part.load_state_dict(state[name])


def _spare_copies(model: Network) -> None:
    """An activation whose gradient needs its input has to copy that if it works in place."""

    def choose(layer: Any, inputs: tuple[Tensor]) -> None:
        layer.inplace = not inputs[0].requires_grad

    for layer in model.modules():
        if isinstance(layer, torch.nn.SiLU | torch.nn.Hardswish) and layer.inplace:
            layer.register_forward_pre_hook(choose)


def _changing(model: Network, twin: Network) -> tuple[list[Tensor], list[Tensor]]:
    """The tensors that training changes, and their counterparts in `twin`."""
    names = [name for name, weight in model.named_parameters() if weight.requires_grad]
    names += [name for name, _ in model.named_buffers() if ".running_" in name]
    ours, theirs = model.state_dict(), twin.state_dict()
    return [ours[name] for name in names], [theirs[name] for name in names]
