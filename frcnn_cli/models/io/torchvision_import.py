"""Reading torchvision's detection checkpoints into our own models."""

from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from frcnn_cli.data.class_names import COCO_SLOTS, class_key
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.config import FasterRCNNConfig, RetinaNetConfig, SsdConfig
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.heads.multibox import LITE_NORM_EPS
from frcnn_cli.models.io import torchvision_dense as dense
from frcnn_cli.models.io import torchvision_rcnn as rcnn
from frcnn_cli.models.io.assumptions import (
    DEFAULT_NORM_EPS,
    Sizes,
    flat_sizes,
    listed,
    tell_assumptions,
)
from frcnn_cli.models.io.checkpoint_options import CheckpointHints, stated
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.torchvision_state import State, read_state, with_folded_body
from frcnn_cli.models.io.zoo import published_as

Anchored = TypeVar("Anchored", FasterRCNNConfig, RetinaNetConfig)
Design = FasterRCNNConfig | RetinaNetConfig | SsdConfig
Reading = tuple[Design, tuple[str, ...], State]
"""The file's record, its classes, and its tensors under our keys but for the backbone's."""


def load_checkpoint(path: Path, hints: CheckpointHints) -> tuple[DetectionModel, ModelInfo]:
    """The file's detector, which gives the answers that torchvision's does."""
    hints.refuse("a torchvision file", "cfg")
    readers = {
        rcnn.LANDMARK: _read_rcnn,
        dense.RETINANET: _read_retinanet,
        dense.SSD300: _read_ssd,
        dense.SSDLITE: _read_ssd,
    }
    state, landmark = read_state(path, readers)
    try:
        config, classes, state = readers[landmark](state, path, hints)
        resized = config.with_sides(hints.short_side, hints.long_side).input
        config = replace(
            config,
            input=replace(resized, **stated(mean=hints.mean, std=hints.std)),
            output=hints.applied_to(config.output),
        )
        model = build(config, len(classes))
        eps = _norm_eps(path, config, hints)
        model.load_state_dict(with_folded_body(state, config.backbone, eps))
    except (RuntimeError, KeyError) as error:
        cause = " ".join(str(error).split())[:300]
        raise FrcnnError(f"{path} has other layers than torchvision's models: {cause}") from None
    tell_assumptions(path, config, hints)
    return model.eval(), ModelInfo(config, classes)


def _norm_eps(path: Path, config: Design, hints: CheckpointHints) -> float:
    if isinstance(config, SsdConfig):
        return LITE_NORM_EPS
    if hints.norm_eps is not None:
        return hints.norm_eps
    return published.norm_eps if (published := published_as(path)) else DEFAULT_NORM_EPS


def _read_rcnn(state: State, path: Path, hints: CheckpointHints) -> Reading:
    config = _with_anchors(
        rcnn.recognise(state, path, hints), hints, rcnn.anchors_per_cell(state), path
    )
    config = config.with_rpn(**stated(nms_iou=hints.rpn_nms_iou))
    return config, _class_names(len(state[rcnn.LANDMARK]) - 1, hints), rcnn.convert(state, config)


def _read_retinanet(state: State, path: Path, hints: CheckpointHints) -> Reading:
    """It needs no background, so some people train label 0 as a class and others skip it."""
    hints.refuse("RetinaNet", "rpn_nms_iou")
    anchors = dense.retinanet_anchors_per_cell(state)
    config = _with_anchors(dense.recognise_retinanet(state, path), hints, anchors, path)
    labels, names = len(state[dense.RETINANET]) // anchors, hints.class_names
    if names and len(names) == labels and not _is_background(names[0]):
        classes = names
    elif names or labels == len(COCO_SLOTS) + 1:
        classes = _class_names(labels - 1, hints)
    else:
        classes = tuple(map(str, range(labels)))
    return config, classes, dense.convert_retinanet(state, config, len(classes))


def _read_ssd(state: State, path: Path, hints: CheckpointHints) -> Reading:
    hints.refuse("SSD", "anchor_sizes", "anchor_ratios", "norm_eps", "rpn_nms_iou")
    config = dense.recognise_ssd(state, path)
    rows = len(state[dense.SSDLITE if config.multibox.separable else dense.SSD300])
    classes = _class_names(rows // len(config.shapes[0]) - 1, hints)
    return config, classes, dense.convert_ssd(state, config)


def _with_anchors(config: Anchored, hints: CheckpointHints, per_cell: int, path: Path) -> Anchored:
    ratios = hints.anchor_ratios or config.anchors.ratios
    sizes = _sizes_by_level(config.anchors.sizes, hints.anchor_sizes, per_cell / len(ratios))
    if len(sizes[0]) * len(ratios) != per_cell:
        raise UsageError(
            f"{path.name} has {per_cell} anchors in each cell of its {len(sizes)} levels, "
            f"which the sizes {listed(hints.anchor_sizes or flat_sizes(sizes))} and ratios "
            f"{listed(ratios)} do not give. Give the --anchor-sizes (each level's in turn) and "
            "--anchor-ratios that it was trained with."
        )
    return config.with_anchors(replace(config.anchors, sizes=sizes, ratios=ratios))


def _sizes_by_level(default: Sizes, sizes: tuple[float, ...] | None, per_level: float) -> Sizes:
    """Share `sizes` out among the levels in order, or else give every level all of them."""
    if not sizes:
        return default
    if len(sizes) == per_level * len(default) and per_level.is_integer():
        return tuple(zip(*[iter(sizes)] * int(per_level), strict=True))
    return (sizes,) * len(default)


def _class_names(count: int, hints: CheckpointHints) -> tuple[str, ...]:
    names = hints.class_names
    if names is None:
        return COCO_SLOTS if count == len(COCO_SLOTS) else tuple(map(str, range(1, count + 1)))
    if len(names) == count + 1 and _is_background(names[0]):
        names = names[1:]
    if len(names) != count:
        raise UsageError(
            f"The checkpoint has {count} classes besides the background, not {len(names)}."
        )
    return names


def _is_background(name: str) -> bool:
    return class_key(name).strip("_") in ("background", "bg")
