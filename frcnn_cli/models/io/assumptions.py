"""Telling what is assumed of a torchvision or Darknet file. Imports no torch."""

from collections.abc import Iterable
from pathlib import Path

from frcnn_cli.console import notice
from frcnn_cli.models.config import ModelConfig, RpnDetectorConfig
from frcnn_cli.models.io.zoo import CheckpointHints, published_as

Sizes = tuple[tuple[float, ...], ...]

DEFAULT_NORM_EPS = 1e-5


def tell_assumptions(path: Path, config: ModelConfig, hints: CheckpointHints) -> None:
    """Name each setting of `config` that neither the file nor `hints` gave."""
    if published_as(path):
        return
    if hints.cfg:
        _tell_darknet_names(path, Path(hints.cfg), hints)
        return
    settings: dict[str, tuple[object, Iterable[float]]] = {
        "--size": (hints.long_side, [config.input.short_side, config.input.long_side])
    }
    if anchors := config.anchors:
        settings["--anchor-sizes"] = hints.anchor_sizes, flat_sizes(anchors.sizes)
        settings["--anchor-ratios"] = hints.anchor_ratios, anchors.ratios
    settings["--mean"] = hints.mean, config.input.mean
    settings["--std"] = hints.std, config.input.std
    if anchors:  # An SSD's norms are always the same.
        settings["--norm-eps"] = hints.norm_eps, [DEFAULT_NORM_EPS]
    settings["--nms-iou"] = hints.nms_iou, [config.output.nms_iou]
    if isinstance(config, RpnDetectorConfig):
        settings["--rpn-nms-iou"] = hints.rpn_nms_iou, [config.rpn.nms_iou]
    settings["--max-detections"] = hints.max_detections, [config.output.max_detections]
    assumed = [f"{flag} {listed(used)}" for flag, (told, used) in settings.items() if told is None]
    if assumed:
        notice(f"{path.name} cannot tell how it was built. Assuming: {' '.join(assumed)}")
    if not hints.class_names:
        notice("--class-names names its classes.")


def _tell_darknet_names(weights: Path, cfg: Path, hints: CheckpointHints) -> None:
    from frcnn_cli.models.io.darknet_cfg import read_cfg
    from frcnn_cli.models.io.darknet_files import find_names

    if hints.class_names:
        return
    count = read_cfg(cfg).class_count
    if source := find_names(weights, cfg, count)[0]:
        notice(f"The class names of {weights.name} are taken from {source.name}.")
    else:
        notice(
            f"No single .names file beside {weights.name} has its {count} classes, so they go by "
            "number. --class-names names them."
        )


def flat_sizes(sizes: Sizes) -> tuple[float, ...]:
    return sizes[0] if len(set(sizes)) == 1 else sum(sizes, ())


def listed(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
