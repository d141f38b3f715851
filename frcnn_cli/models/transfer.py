"""Carrying trained weights over to other classes, or to other settings."""

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.heads.class_layers import ClassPairs, ClassSpecific
from frcnn_cli.models.heads.mask_head import MaskHead
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.trunk import Trunk


def reconfigure(source: DetectionModel, config: ModelConfig, class_count: int) -> DetectionModel:
    """`source`'s weights under other settings."""
    return _filled(build(config, class_count), source, list(enumerate(range(class_count))))


def transfer(source: DetectionModel, known: tuple[str, ...], target: ModelInfo) -> DetectionModel:
    """`source`'s weights under `target`'s settings. Classes that both have keep their rows."""
    pairs = [pair for pair in enumerate(match_classes(target.classes, known)) if pair[1] >= 0]
    return _filled(build(target.config, len(target.classes)), source, pairs)


def _filled(model: DetectionModel, source: DetectionModel, pairs: ClassPairs) -> DetectionModel:
    state, old_parts = source.state_dict(), dict(source.named_modules())
    first_trunk = next(part for part in source.modules() if isinstance(part, Trunk))
    try:
        for name, part in model.named_modules():
            if isinstance(part, MaskHead) and name not in old_parts:
                state |= part.state_dict(prefix=f"{name}.")
            elif isinstance(part, ClassSpecific) and isinstance(old := old_parts[name], type(part)):
                inherited = part.inherited_state(old, pairs)
                state |= {f"{name}.{key}": value for key, value in inherited.items()}
            elif isinstance(part, Trunk) and name not in old_parts:  # An RPN's new, own trunk.
                state |= first_trunk.state_dict(prefix=f"{name}.")
        model.load_state_dict({key: state[key] for key in model.state_dict()})
    except (KeyError, RuntimeError):
        raise FrcnnError(
            "The starting model has changed its design since this run began."
        ) from None
    return model
