"""Carrying trained weights over to other classes, or to other settings."""

from typing import Any

import torch
from torch import Tensor

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.family import build
from frcnn_cli.models.info import ModelInfo
from frcnn_cli.models.network import Network


def reconfigure(source: Network, config: ModelConfig, class_count: int) -> Network:
    """`source`'s weights under other settings. A new RPN trunk starts as the detector's."""
    return _filled(build(config, class_count), source.state_dict())


def _filled(model: Network, old: dict[str, Any]) -> Network:
    state = model.state_dict()
    for name, fresh in state.items():
        kept = old.get(name, old.get(name.removeprefix("rpn_trunk.")))
        if kept is not None and kept.shape == fresh.shape:
            state[name] = kept
        elif not name.startswith("head.deltas."):  # Regression may be new, or read another layer.
            raise FrcnnError("The starting model has changed its design since this run began.")
    model.load_state_dict(state)
    return model


@torch.no_grad()
def transfer(source: Network, known: tuple[str, ...], target: ModelInfo) -> Network:
    """`source`'s weights under `target`'s settings. Classes that both have keep their rows."""
    model = build(target.config, len(target.classes))
    old, new = source.state_dict(), model.state_dict()
    pairs = [pair for pair in enumerate(match_classes(target.classes, known)) if pair[1] >= 0]

    def by_class(rows: Tensor, count: int) -> Tensor:
        """R-FCN has the classes' rows once for each bin."""
        return rows.unflatten(0, (-1, 1 + count)).transpose(0, 1)

    for kind in ("weight", "bias"):
        logits, deltas = f"head.logits.{kind}", f"head.deltas.{kind}"
        ours, theirs = by_class(new[logits], len(target.classes)), by_class(old[logits], len(known))
        if source.config.head.scoring != target.config.head.scoring:
            old[logits] = new[logits]  # An SVM's margins are no softmax's logits.
        elif ours.shape[1:] == theirs.shape[1:]:
            for row, old_row in [(-1, -1), *pairs]:  # The background comes first.
                ours[row + 1] = theirs[old_row + 1]
            old[logits] = new[logits]
        if target.config.head.class_specific_boxes and deltas in old:
            boxes = old[deltas].unflatten(0, (-1, 4))
            # Refining a box is much the same job for every class.
            rows = boxes.mean(dim=0, keepdim=True).repeat_interleave(len(target.classes), dim=0)
            for row, old_row in pairs if len(boxes) == len(known) else ():
                rows[row] = boxes[old_row]
            old[deltas] = rows.flatten(0, 1)
    return _filled(model, old)
