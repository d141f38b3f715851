"""`--freeze`: which of a model's layers stay as they are, norm statistics included."""

from torch import nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones.base import Backbone
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.mask_head import MaskHead
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.training.setup.choices import Freeze


def freeze(model: DetectionModel, layers: Freeze | None) -> None:
    """`model` is in training mode. With None, only what its own design freezes is frozen."""
    if layers == "none":
        model.requires_grad_(True)
    elif layers == "boxes":
        model.requires_grad_(False).eval()
        for head in _parts(model, MaskHead):
            head.requires_grad_(True).train()
    elif layers:
        parts = _parts(model, Backbone if layers == "backbone" else Trunk)
        if not parts:
            raise UsageError(f"{model.config.arch} has no {layers} to freeze.")
        for part in parts:
            part.requires_grad_(False).eval()


def _parts(model: nn.Module, kind: type[nn.Module]) -> list[nn.Module]:
    return [part for part in model.modules() if isinstance(part, kind)]
