"""Starting a detector for new classes from a trained one."""

import torch

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.models.faster_rcnn import FasterRCNN
from frcnn_cli.models.info import ModelInfo


@torch.no_grad()
def transfer(source: FasterRCNN, known: tuple[str, ...], target: ModelInfo) -> FasterRCNN:
    """`source`'s weights under `target`'s settings. Classes that both have keep their rows."""
    model = FasterRCNN(target.config, len(target.classes))
    old, new = source.state_dict(), model.state_dict()
    pairs = [pair for pair in enumerate(match_classes(target.classes, known)) if pair[1] >= 0]
    for kind in ("weight", "bias"):
        logits, deltas = f"head.logits.{kind}", f"head.deltas.{kind}"
        for row, old_row in [(-1, -1), *pairs]:  # The background comes first.
            new[logits][row + 1] = old[logits][old_row + 1]
        old[logits] = new[logits]
        if target.config.head.class_specific_boxes:
            by_class = old[deltas].unflatten(0, (-1, 4))
            # Refining a box is much the same job for every class.
            rows = by_class.mean(dim=0, keepdim=True).repeat_interleave(len(target.classes), dim=0)
            for row, old_row in pairs:
                rows[row] = by_class[old_row]
            old[deltas] = rows.flatten(0, 1)
    model.load_state_dict(old)
    return model
