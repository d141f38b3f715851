"""torchvision's RetinaNet, SSD300 and SSDlite, as our records and our keys."""

from pathlib import Path

from msgspec.structs import replace

from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.config import RetinaNetConfig, SsdConfig, SubnetConfig, dense_presets
from frcnn_cli.models.config.trunk import SSD_MOBILENET
from frcnn_cli.models.io.torchvision_state import FPN_RENAMES, Renames, State, renamed, resnet_name

RETINANET = "head.classification_head.cls_logits.weight"
SSD300 = "head.classification_head.module_list.0.weight"
SSDLITE = "head.classification_head.module_list.0.1.weight"
"""Each design's landmark: the weights that give its first class logits."""

NORM_GROUPS = 32
_BRANCHES = {"classification": "classes", "regression": "boxes"}


def recognise_retinanet(state: State, path: Path) -> RetinaNetConfig:
    """Fine-tuning scripts replace the class subnet, and not always with one of the same kind."""
    class_groups, box_groups = (
        NORM_GROUPS * (f"head.{branch}_head.conv.0.1.weight" in state) for branch in _BRANCHES
    )
    width, inputs = state["backbone.fpn.extra_blocks.p6.weight"].shape[:2]
    first, second = dense_presets.TORCHVISION_RETINANET, dense_presets.TORCHVISION_RETINANET_V2
    config = second if box_groups else first
    return replace(
        config,
        backbone=replace(config.backbone, name=resnet_name(state, path)),
        subnets=SubnetConfig(
            class_norm_groups=class_groups,
            box_norm_groups=box_groups,
            p6_source="pyramid" if inputs == width else "backbone",
        ),
    )


def retinanet_anchors_per_cell(state: State) -> int:
    return len(state["head.regression_head.bbox_reg.weight"]) // 4


def convert_retinanet(state: State, config: RetinaNetConfig, class_count: int) -> State:
    """Keeps each anchor's last `class_count` logits."""
    renames: Renames = (
        *FPN_RENAMES,
        (r"backbone\.fpn\.extra_blocks(.*)", r"head\1"),
        *_subnet_renames("classification", bool(config.subnets.class_norm_groups)),
        *_subnet_renames("regression", bool(config.subnets.box_norm_groups)),
    )
    ours = renamed(state, renames)
    for key, tensor in ours.items():
        if key.startswith("head.classes.") and ".logits." in key:
            rows = tensor.unflatten(0, (config.anchors.per_cell, -1))
            ours[key] = rows[:, -class_count:].flatten(0, 1)
    return ours


def _subnet_renames(branch: str, has_norms: bool) -> Renames:
    theirs, ours, step = rf"head\.{branch}_head\.", f"head.{_BRANCHES[branch]}.", 2 + has_norms
    return (
        (theirs + r"conv\.(\d\.(?:weight|bias))", ours + r"\1"),  # From before torchvision 0.13.
        (
            theirs + r"conv\.(\d)\.(\d)(.*)",
            lambda key: f"{ours}{step * int(key[1]) + int(key[2])}{key[3]}",
        ),
        (theirs + r"(?:cls_logits|bbox_reg)(.*)", rf"{ours}{4 * step}.logits\1"),
    )


def recognise_ssd(state: State, path: Path) -> SsdConfig:
    if SSD300 in state:
        config, last = dense_presets.TORCHVISION_SSD300, "bias"
    else:
        config, last = dense_presets.TORCHVISION_SSDLITE, "1.bias"
        # Built on ImageNet weights, it has the whole classifier's widths.
        if len(state["backbone.features.1.3.0.weight"]) == 960:
            config = replace(config, backbone=replace(config.backbone, name=SSD_MOBILENET))
    for level, shapes in enumerate(config.shapes):
        if len(state[f"head.regression_head.module_list.{level}.{last}"]) != 4 * len(shapes):
            raise FrcnnError(f"{path} has other default boxes than torchvision's.")
    return config


_PREDICTOR = r"head\.(classification|regression)_head\.module_list\.(\d)\."
_SSD300_RENAMES: Renames = (
    (r"backbone\.scale_weight", "head.first.scale"),
    (r"backbone\.features(.*)", r"backbone.body.0\1"),
    (r"backbone\.extra\.0\.7\.(\d)(.*)", lambda key: f"backbone.body.1.{7 + int(key[1])}{key[2]}"),
    (r"backbone\.extra\.0(.*)", r"backbone.body.1\1"),
    (r"backbone\.extra\.(\d)(.*)", lambda key: f"head.extras.{int(key[1]) - 1}{key[2]}"),
    (_PREDICTOR + "(.*)", lambda key: f"head.{_BRANCHES[key[1]]}.{key[2]}.0.logits.{key[3]}"),
)
_SSDLITE_RENAMES: Renames = (
    (r"backbone\.features(.*)", r"backbone.body\1"),
    (
        r"backbone\.extra\.(\d)\.(\d)\.(\d)(.*)",
        lambda key: f"head.extras.{key[1]}.{3 * int(key[2]) + int(key[3])}{key[4]}",
    ),
    (_PREDICTOR + r"0(.*)", lambda key: f"head.{_BRANCHES[key[1]]}.{key[2]}{key[3]}"),
    (_PREDICTOR + r"1(.*)", lambda key: f"head.{_BRANCHES[key[1]]}.{key[2]}.3.logits{key[3]}"),
)


def convert_ssd(state: State, config: SsdConfig) -> State:
    return renamed(state, _SSDLITE_RENAMES if config.multibox.separable else _SSD300_RENAMES)
