"""Reading the models of earlier formats: one step for each version. Imports no torch.

Each step states the settings that the files before it went without, so that nothing here depends
on a default of today's records. Up to format 3, a model that was fine-tuned from an older one could
keep that one's gaps, so those steps each repeat the one before. Format 4 renamed the parameters
but kept their order.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

FORMAT_VERSION = 5


def _filled(config: Json, absent: Json) -> Json:
    """`config`, with the nested entries of `absent` wherever it lacks them."""
    return absent | {
        key: _filled(value, absent[key]) if value and isinstance(absent.get(key), dict) else value
        for key, value in config.items()
    }


def _config_1_to_2(config: Json) -> Json:
    """Format 1 knew only Faster R-CNN. Its bundled model also lacks torchvision's quirks."""
    sampling = {"least_background_iou": 0.0, "hardest": False}
    absent: Json = {
        "arch": "faster-rcnn",
        "proposals": None,
        "input": {"scale_first": False, "scales": []},
        "backbone": {
            "torchvision_layers": [], "even_padding": False, "final_convolution": False,
            "dilated": False,
        },
        "pyramid": {"finest_only": False},
        "rpn": {
            "balance": 10.0, "ignores_outside": False, "shared": True, "uses_scores": True,
            "uses_deltas": True, "inferred_strides": False, "min_objectness": 0.0,
            "sampling": sampling,
        },
        "pooling": {"levels": None, "grids": [], "crop_side": 227},
        "head": {
            "shortcut_width": 0, "dropout": 0.0, "scoring": "softmax", "regression": "hidden",
            "convolutions": 0, "sampling": sampling,
        },
        "output": {"voting_iou": None},
    }  # fmt: skip
    return _filled(config, absent)


def _config_2_to_3(config: Json) -> Json:
    output = {"soft_sigma": None, "objectness_power": 0.0}
    return _filled(_config_1_to_2(config), {"backbone": {"hard_swish": False}, "output": output})


def _config_3_to_4(config: Json) -> Json:
    """One record for all methods becomes a record for each, with only the parts that it has."""
    config = _config_2_to_3(config)
    arch, pyramid, output = config["arch"], config["pyramid"], dict(config["output"])
    output["score_threshold"] = output.pop("score_floor")
    neck = _picked(pyramid, "width separable batch_norm context finest_only") if pyramid else None
    new = _picked(config, "arch backbone input proposals") | {
        "neck": neck and {"type": "fpn", **neck},
        "output": output,
        "pooler": _pooler_3_to_4(arch, config["pooling"]),
        "head": _head_3_to_4(arch, config["head"]),
    }
    if arch in ("faster-rcnn", "rfcn"):
        new["rpn"] = _rpn_3_to_4(config["rpn"])
    elif arch == "one-stage":
        new["windows"] = _rpn_3_to_4(config["rpn"])["anchors"]
    return new


def _picked(record: Json, same: str, **renamed: str) -> Json:
    """The entries named in `same`, and those under each `new="old"` name."""
    names = {name: name for name in same.split()} | renamed
    return {new: record[old] for new, old in names.items()}


def _sampling_3_to_4(sampling: Json, low_quality: bool) -> Json:
    ious = _picked(sampling, "foreground_iou background_iou least_background_iou")
    return {
        "matcher": ious | {"allow_low_quality_matches": low_quality},
        "sampler": _picked(
            sampling, "count", foreground_fraction="foreground_share", ohem="hardest"
        ),
    }


def _rpn_3_to_4(rpn: Json) -> Json:
    anchors = _picked(
        rpn, "sizes ratios inferred_strides", offset="anchor_offset", rounded="rounded_anchors"
    )
    settings = _picked(
        rpn,
        "width convolutions separable nms_iou min_side min_objectness smooth_l1_beta balance "
        "ignores_outside shared uses_scores uses_deltas",
        train_pre_nms_top_n="train_top_per_level",
        train_post_nms_top_n="train_proposals",
        pre_nms_top_n="top_per_level",
        post_nms_top_n="proposals",
    )
    parts = {"anchors": anchors, **_sampling_3_to_4(rpn["sampling"], True)}
    return settings | parts | {"coordinate_gradient": 0.0}


def _pooler_3_to_4(arch: str, pooling: Json) -> Json:
    kind, fields = {
        "rcnn": ("warp", "crop_side size"),
        "sppnet": ("spatial-pyramid", "grids"),
        "rfcn": ("position-sensitive", "size"),
        "max": ("roi-pool", "size finest_size levels"),
        "align": ("roi-align", "size finest_size levels samples aligned"),
    }[arch if arch in ("rcnn", "sppnet", "rfcn") else pooling["kind"]]
    return {"type": kind, **_picked(pooling, fields)}


def _head_3_to_4(arch: str, head: Json) -> Json:
    shift, growth = head["delta_weights"]
    common = _sampling_3_to_4(head["sampling"], False) | {
        "box_coder": {"shift_weight": shift, "growth_weight": growth},
        "smooth_l1_beta": head["smooth_l1_beta"],
    }
    if arch == "rfcn":
        return common | {"width": head["widths"][0]}
    hidden = {"type": "classifier-tail", **_picked(head, "dropout", layers="kind")}
    if head["kind"] == "mlp":
        hidden = {"type": "mlp", **_picked(head, "widths convolutions layer_norm dropout")}
    outputs = _picked(head, "shortcut_width scoring regression class_specific_boxes")
    return common | outputs | {"hidden": hidden}


def _key_3_to_4(key: str, arch: str) -> str:
    """The detector's parts became modules of their own."""
    key = re.sub(r"^(rpn_trunk\.)?pyramid\.", r"\1neck.", key)
    trunk = "roi_heads.reader.pooler.trunk" if arch == "rcnn" else "trunk"
    places = {
        "backbone": f"{trunk}.backbone",
        "neck": f"{trunk}.neck",
        "rpn_trunk": "proposer_trunk",
        "rpn": "proposer",
        "shortcut": "roi_heads.reader.shortcut",
        "head": "roi_heads.score_maps" if arch == "rfcn" else "roi_heads.box_head",
    }
    part, dot, rest = key.partition(".")
    return places.get(part, part) + dot + rest


def _config_4_to_5(config: Json) -> Json:
    absent: Json = {"input": {"stretch_to": None}, "backbone": {"darknet_layers": []}}
    if config["arch"] == "rfcn":
        absent["head"] = {"shortcut_width": 0}
    return _filled(config, absent)


_CONFIG_STEPS: dict[int, Callable[[Json], Json]] = {
    1: _config_1_to_2,
    2: _config_2_to_3,
    3: _config_3_to_4,
    4: _config_4_to_5,
}
_KEY_STEPS: dict[int, Callable[[str, str], str]] = {3: _key_3_to_4}
"""Both by the version that a step starts from."""


def migrate_config(config: Json, version: int) -> Json:
    """A model's configuration, as JSON of format `version`, in today's format."""
    for start in range(version, FORMAT_VERSION):
        config = _CONFIG_STEPS[start](config)
    return config


def migrate_weights(state: Mapping[str, T], version: int, arch: str) -> dict[str, T]:
    """A state dict of format `version`, under today's keys."""
    for start, step in _KEY_STEPS.items():
        if start >= version:
            state = {step(key, arch): value for key, value in state.items()}
    return dict(state)
