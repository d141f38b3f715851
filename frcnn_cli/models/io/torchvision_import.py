"""Reading torchvision's Faster R-CNN checkpoints into our own model."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from frcnn_cli.data.class_names import COCO_SLOTS, class_key
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.backbones.convolutional import ConvolutionalBackbone
from frcnn_cli.models.config import FasterRCNNConfig, presets
from frcnn_cli.models.detectors.faster_rcnn import FasterRCNN
from frcnn_cli.models.io.assumptions import (
    DEFAULT_NORM_EPS,
    Sizes,
    flat_sizes,
    listed,
    tell_assumptions,
)
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.zoo import PUBLISHED, CheckpointHints

State = dict[str, Tensor]

_LANDMARK = "roi_heads.box_predictor.cls_score.weight"
_OBJECTNESS = "rpn.head.cls_logits.weight"
_HIDDEN = "roi_heads.box_head.hidden."
_BODY = "backbone.body."
_RESNETS = {(2, False): "resnet18", (6, False): "resnet34", (6, True): "resnet50",
            (23, True): "resnet101", (36, True): "resnet152"}  # fmt: skip
"""By the blocks in the third stage, and whether they are bottlenecks."""

_NUMPY_SCALAR = np.float64().__reduce__()[0]
# Plain data that training scripts save beside the weights.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i8")),
    *((_NUMPY_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *((PurePosixPath, f"{module}.{kind}Path") for module in ("pathlib", "pathlib._local")
      for kind in ("Posix", "Windows")),
]  # fmt: skip

_RENAMES = (
    # Keys from before torchvision 0.13 first become today's.
    (r"(backbone\.fpn\.\w+\.\d)\.(weight|bias)", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(weight|bias)", r"rpn.head.conv.0.0.\1"),
    (r"backbone\.fpn\.inner_blocks(.*)", r"trunk.neck.laterals\1"),
    (r"backbone\.fpn\.layer_blocks(.*)", r"trunk.neck.outputs\1"),
    (r"rpn\.head\.conv\.(\d)\.0(.*)", lambda key: f"proposer.hidden.{2 * int(key[1])}{key[2]}"),
    (r"rpn\.head\.cls_logits(.*)", r"proposer.objectness\1"),
    (r"rpn\.head\.bbox_pred(.*)", r"proposer.deltas\1"),
    (r"roi_heads\.box_head\.(?:fc6|5)(\..*)", r"roi_heads.box_head.hidden.layers.0\1"),
    (r"roi_heads\.box_head\.fc7(.*)", r"roi_heads.box_head.hidden.layers.2\1"),
    (
        r"roi_heads\.box_head\.(\d)\.(\d)(.*)",
        lambda key: f"{_HIDDEN}convolutions.{3 * int(key[1]) + int(key[2])}{key[3]}",
    ),
    (r"roi_heads\.box_predictor\.cls_score(.*)", r"roi_heads.box_head.logits\1"),
    (r"roi_heads\.box_predictor\.bbox_pred(.*)", r"roi_heads.box_head.deltas\1"),
)


def load_checkpoint(path: Path, hints: CheckpointHints) -> tuple[FasterRCNN, ModelInfo]:
    """The file's detector, which gives the answers that torchvision's does."""
    state = _read_state(path)
    published = next((each for each in PUBLISHED.values() if each.file_name == path.name), None)
    config = published.config if published else _recognise(state, path, hints)
    config = _with_hints(config, hints, state.get(_OBJECTNESS), path)
    classes = _class_names(len(state[_LANDMARK]) - 1, hints)
    default_eps = published.norm_eps if published else DEFAULT_NORM_EPS
    eps = default_eps if hints.norm_eps is None else hints.norm_eps
    tell_assumptions(path, config, hints)
    model = FasterRCNN(config, len(classes))
    try:
        model.load_state_dict(_folded_body(state, config, eps) | _heads(state, config))
    except (RuntimeError, KeyError) as error:
        cause = " ".join(str(error).split())[:300]
        raise FrcnnError(f"{path} has other layers than torchvision's models: {cause}") from None
    return model.eval(), ModelInfo(config, classes)


def _read_state(path: Path) -> State:
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            saved = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise FrcnnError(
            f"Refusing {path}: it is damaged, or loading it could run code. "
            "Save the weights alone: torch.save(model.state_dict(), FILE)"
        ) from None
    except Exception as error:  # A damaged file fails in many ways.
        raise FrcnnError(f"{path} is not a PyTorch checkpoint: {error}") from None
    if isinstance(saved, Mapping):
        for weights in (saved, saved.get("model"), saved.get("state_dict"), *saved.values()):
            if not isinstance(weights, Mapping):
                continue
            if found := next((key for key in weights if str(key).endswith(_LANDMARK)), None):
                prefix = found.removesuffix(_LANDMARK)  # Such as DDP's "module."
                return {
                    key.removeprefix(prefix): tensor.float()
                    for key, tensor in weights.items()
                    if key.startswith(prefix) and isinstance(tensor, Tensor)
                }
    raise FrcnnError(f"{path} holds no torchvision Faster R-CNN.")


def _recognise(state: State, path: Path, hints: CheckpointHints) -> FasterRCNNConfig:
    if f"{_BODY}16.0.weight" in state:
        small = presets.TORCHVISION_MOBILENET_320
        is_small = (
            hints.short_side == 320
            if hints.short_side
            else re.search(r"(?<!\d)320(?!\d)", path.stem)
        )
        return small if is_small else presets.TORCHVISION_MOBILENET
    blocks = sum(bool(re.fullmatch(rf"{_BODY}layer3\.\d+\.conv1\.weight", key)) for key in state)
    name = _RESNETS.get((blocks, f"{_BODY}layer3.0.conv3.weight" in state))
    if name is None:
        raise FrcnnError(f"{path}: its backbone is neither ResNet-FPN nor MobileNetV3-Large-FPN.")
    second_version = "roi_heads.box_head.5.weight" in state
    config = presets.TORCHVISION_RESNET_V2 if second_version else presets.TORCHVISION_RESNET
    return replace(config, backbone=replace(config.backbone, name=name))


def _with_hints(
    config: FasterRCNNConfig, hints: CheckpointHints, objectness: Tensor | None, path: Path
) -> FasterRCNNConfig:
    def stated(**settings: Any) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if value is not None}

    if objectness is None:
        raise FrcnnError(f"{path} has no RPN like torchvision's.")
    ratios = hints.anchor_ratios or config.anchors.ratios
    sizes = _sizes_by_level(config.anchors.sizes, hints.anchor_sizes, len(objectness) / len(ratios))
    if len(sizes[0]) * len(ratios) != len(objectness):
        raise UsageError(
            f"{path.name} has {len(objectness)} anchors in each cell of its {len(sizes)} levels, "
            f"which the sizes {listed(hints.anchor_sizes or flat_sizes(sizes))} and ratios "
            f"{listed(ratios)} do not give. Give the --anchor-sizes (each level's in turn) and "
            "--anchor-ratios that it was trained with."
        )
    anchors = replace(config.anchors, sizes=sizes, ratios=ratios)
    resized = config.input.with_sides(hints.short_side, hints.long_side)
    return replace(
        config,
        input=replace(resized, **stated(mean=hints.mean, std=hints.std)),
        rpn=replace(config.rpn, anchors=anchors, **stated(nms_iou=hints.rpn_nms_iou)),
        output=replace(
            config.output, **stated(nms_iou=hints.nms_iou, max_detections=hints.max_detections)
        ),
    )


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
    if len(names) == count + 1 and class_key(names[0]).strip("_") in ("background", "bg"):
        names = names[1:]
    if len(names) != count:
        raise UsageError(
            f"The checkpoint has {count} classes besides the background, not {len(names)}."
        )
    return names


def _folded_body(state: State, config: FasterRCNNConfig, eps: float) -> State:
    backbone = ConvolutionalBackbone(replace(config.backbone, frozen_norms=False), pretrained=False)
    own = {key.removeprefix(_BODY): value for key, value in state.items() if key.startswith(_BODY)}
    backbone.body.load_state_dict(own)
    norms = [layer for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        # Newer torch refuses to run a norm whose eps is 0; this one vanishes in any sum.
        norm.eps = max(eps, 1e-37)
    backbone.freeze_norms()
    return backbone.state_dict(prefix="trunk.backbone.")


def _heads(state: State, config: FasterRCNNConfig) -> State:
    heads = {}
    for key, tensor in state.items():
        if key.startswith(("backbone.fpn.", "rpn.head.", "roi_heads.box_")):
            for pattern, replacement in _RENAMES:
                key = re.sub(f"^{pattern}$", replacement, key)
            heads[key] = tensor
    # Our pooled regions have their channels last, and our background has no box.
    first = "roi_heads.box_head.hidden.layers.0.weight"
    heads[first] = heads[first].unflatten(1, (-1, config.pooler.size**2)).mT.flatten(1)
    for key in ("roi_heads.box_head.deltas.weight", "roi_heads.box_head.deltas.bias"):
        heads[key] = heads[key][4:]
    return heads
