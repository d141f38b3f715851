"""Reading Darknet's `.weights` into our own YOLOv2 or v3."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.config import darknet as records
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.io.assumptions import tell_assumptions
from frcnn_cli.models.io.checkpoint_options import CheckpointHints
from frcnn_cli.models.io.darknet_cfg import DarknetDesign, read_cfg
from frcnn_cli.models.io.darknet_files import find_names
from frcnn_cli.models.io.info import ModelInfo

_VERSION = struct.Struct("<3i")


def load_darknet(path: Path, hints: CheckpointHints) -> tuple[DetectionModel, ModelInfo]:
    """`hints` are those that `locate` has completed."""
    assert hints.cfg
    design = read_cfg(cfg := Path(hints.cfg))
    classes = hints.class_names or find_names(path, cfg, design.class_count)[1]
    if len(classes) != design.class_count:
        raise UsageError(f"{cfg.name} has {design.class_count} classes, not {len(classes)}.")
    state = _read_state(path, cfg, dict(stored_shapes(design)))
    config = design.config.with_sides(hints.short_side, hints.long_side)
    config = replace(config, output=hints.applied_to(config.output))
    tell_assumptions(path, config, hints)
    model = build(config, len(classes))
    model.load_state_dict(model.state_dict() | state)  # The file has no counts of batches.
    return model.eval(), ModelInfo(config, classes)


def stored_shapes(design: DarknetDesign) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Our key and the shape of each array in a weights file, in its order."""
    layers = design.config.backbone.darknet_layers
    widths = [3, *(channels for channels, _ in records.channels_and_strides(layers))]
    for place, (layer, inputs) in enumerate(zip(layers, widths[:-1], strict=True)):
        if isinstance(layer, records.Output):
            rows = len(design.config.shapes[layer.level]) * (5 + design.class_count)
            yield f"head.rows.{layer.level}.logits.bias", (rows,)
            yield f"head.rows.{layer.level}.logits.weight", (rows, inputs, 1, 1)
        elif isinstance(layer, records.Convolutional):
            norm = ("1.bias", "1.weight", "1.running_mean", "1.running_var")
            for name in norm if layer.batch_norm else ("0.bias",):
                yield f"trunk.backbone.body.{place}.{name}", (layer.filters,)
            kernel = (layer.filters, inputs // layer.groups, layer.size, layer.size)
            yield f"trunk.backbone.body.{place}.0.weight", kernel


def _read_state(path: Path, cfg: Path, shapes: dict[str, tuple[int, ...]]) -> dict[str, Tensor]:
    with path.open("rb") as file:
        major, minor, _ = _VERSION.unpack(file.read(_VERSION.size).ljust(_VERSION.size, b"\0"))
    if not (0 <= major < 1000 and 0 <= minor < 1000):
        raise FrcnnError(f"{path} does not start as Darknet's weights do.")
    # The count of images seen follows, which has 64 bits from version 0.2.
    header = _VERSION.size + (8 if 10 * major + minor >= 2 else 4)
    counts = [math.prod(shape) for shape in shapes.values()]
    if (size := path.stat().st_size) != (wanted := header + 4 * sum(counts)):
        raise FrcnnError(
            f"{path.name} does not fit {cfg.name}: it has {size:,} bytes, and those layers need "
            f"{wanted:,}. It is cut short, or was trained with another .cfg."
        )
    numbers = np.fromfile(path, "<f4", offset=header)
    parts = zip(shapes.items(), torch.from_numpy(numbers).split(counts), strict=True)
    state = {key: part.view(shape) for (key, shape), part in parts}
    if not np.isfinite(numbers).all():
        raise FrcnnError(f"{path} holds weights that are not finite, as a diverged run leaves.")
    if any(part.min() < 0 for key, part in state.items() if key.endswith("running_var")):
        raise FrcnnError(f"{path.name} does not fit {cfg.name}: a variance comes out negative.")
    return state
