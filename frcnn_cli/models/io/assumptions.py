"""Telling what is assumed of a torchvision checkpoint. Imports no torch."""

from collections.abc import Iterable
from pathlib import Path

from frcnn_cli.console import notice
from frcnn_cli.models.config import FasterRCNNConfig, ModelConfig
from frcnn_cli.models.io.zoo import PUBLISHED, CheckpointHints

Sizes = tuple[tuple[float, ...], ...]

DEFAULT_NORM_EPS = 1e-5


def tell_assumptions(path: Path, config: ModelConfig, hints: CheckpointHints) -> None:
    """Name each setting of `config` that neither the file nor `hints` gave."""
    if any(each.file_name == path.name for each in PUBLISHED.values()):
        return
    assert isinstance(config, FasterRCNNConfig)
    settings = {
        "--size": (hints.long_side, [config.input.short_side, config.input.long_side]),
        "--anchor-sizes": (hints.anchor_sizes, flat_sizes(config.anchors.sizes)),
        "--anchor-ratios": (hints.anchor_ratios, config.anchors.ratios),
        "--mean": (hints.mean, config.input.mean),
        "--std": (hints.std, config.input.std),
        "--norm-eps": (hints.norm_eps, [DEFAULT_NORM_EPS]),
        "--nms-iou": (hints.nms_iou, [config.output.nms_iou]),
        "--rpn-nms-iou": (hints.rpn_nms_iou, [config.rpn.nms_iou]),
        "--max-detections": (hints.max_detections, [config.output.max_detections]),
    }
    assumed = [f"{flag} {listed(used)}" for flag, (told, used) in settings.items() if told is None]
    if assumed:
        notice(f"{path.name} cannot tell how it was built. Assuming: {' '.join(assumed)}")
    if not hints.class_names:
        notice("--class-names names its classes.")


def flat_sizes(sizes: Sizes) -> tuple[float, ...]:
    return sizes[0] if len(set(sizes)) == 1 else sum(sizes, ())


def listed(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
