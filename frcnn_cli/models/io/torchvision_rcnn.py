"""torchvision's Faster R-CNN and Mask R-CNN, as our records and our keys."""

import re
from pathlib import Path

from msgspec.structs import replace

from frcnn_cli.models.config import FasterRCNNConfig, MaskHeadConfig, presets
from frcnn_cli.models.config.mask_presets import TORCHVISION_MASK
from frcnn_cli.models.config.methods import with_mask_head
from frcnn_cli.models.io.checkpoint_options import CheckpointHints
from frcnn_cli.models.io.torchvision_state import (
    BODY,
    FPN_RENAMES,
    Renames,
    State,
    renamed,
    resnet_name,
)
from frcnn_cli.models.io.zoo import published_as

LANDMARK = "roi_heads.box_predictor.cls_score.weight"
_HIDDEN = "roi_heads.box_head.hidden."
_DECONVOLUTION = "roi_heads.mask_predictor.conv5_mask."

_RENAMES: Renames = (
    *FPN_RENAMES,
    (r"rpn\.head\.conv\.(weight|bias)", r"rpn.head.conv.0.0.\1"),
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


def recognise(state: State, path: Path, hints: CheckpointHints) -> FasterRCNNConfig:
    config = _box_design(state, path, hints)
    if (deconvolution := state.get(f"{_DECONVOLUTION}weight")) is None:
        return config
    head = replace(
        TORCHVISION_MASK.mask_head,
        pooler=replace(TORCHVISION_MASK.mask_head.pooler, levels=config.pooler.levels),
        batch_norm="roi_heads.mask_head.0.1.weight" in state,
    )
    if (width := deconvolution.shape[1]) != head.width:
        head = replace(head, upsampled_width=width)
    return with_mask_head(config, head)


def _box_design(state: State, path: Path, hints: CheckpointHints) -> FasterRCNNConfig:
    if f"{BODY}16.0.weight" in state:
        small = presets.TORCHVISION_MOBILENET_320
        is_small = bool(re.search(r"(?<!\d)320(?!\d)", path.stem))
        if hints.short_side and not published_as(path):
            is_small = hints.short_side == 320
        return small if is_small else presets.TORCHVISION_MOBILENET
    second_version = "roi_heads.box_head.5.weight" in state
    config = presets.TORCHVISION_RESNET_V2 if second_version else presets.TORCHVISION_RESNET
    return replace(config, backbone=replace(config.backbone, name=resnet_name(state, path)))


def anchors_per_cell(state: State) -> int:
    return len(state["rpn.head.cls_logits.weight"])


def convert(state: State, config: FasterRCNNConfig) -> State:
    """Any other head, such as Keypoint R-CNN's, is left out."""
    wanted = ("backbone.", "rpn.head.", "roi_heads.box_")
    ours = renamed({key: each for key, each in state.items() if key.startswith(wanted)}, _RENAMES)
    # Our pooled regions have their channels last, and our background has no box.
    first = "roi_heads.box_head.hidden.layers.0.weight"
    ours[first] = ours[first].unflatten(1, (-1, config.pooler.size**2)).mT.flatten(1)
    for key in ("roi_heads.box_head.deltas.weight", "roi_heads.box_head.deltas.bias"):
        ours[key] = ours[key][4:]
    return ours | (_mask_head(state, config.masks) if config.masks else {})


def _mask_head(state: State, config: MaskHeadConfig) -> State:
    step = 3 if config.batch_norm else 2
    renames: Renames = (
        (r"mask_fcn(\d)(.*)", lambda key: f"{int(key[1]) - 1}.0{key[2]}"),
        (r"(\d)\.(\d)(.*)", lambda key: f"hidden.{step * int(key[1]) + int(key[2])}{key[3]}"),
    )
    prefix, logits = "roi_heads.mask_head.", "roi_heads.mask_predictor.mask_fcn_logits."
    hidden = {
        key.removeprefix(prefix): each for key, each in state.items() if key.startswith(prefix)
    }
    quarters = state[f"{_DECONVOLUTION}weight"].permute(2, 3, 1, 0).flatten(0, 2)
    head = renamed(hidden, renames) | {
        "quarters.0.weight": quarters[..., None, None],
        "quarters.0.bias": state[f"{_DECONVOLUTION}bias"].repeat(4),
        "logits.weight": state[f"{logits}weight"][1:].flatten(1),
        "logits.bias": state[f"{logits}bias"][1:],
    }
    return {prefix + key: each for key, each in head.items()}
