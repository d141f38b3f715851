"""The settings that a torchvision or Darknet file cannot tell about itself. Imports no torch."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from msgspec.structs import replace

from frcnn_cli.arguments import SIDES, Numbers, comma_list, parse_numbers, parse_size
from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import OutputConfig

DARKNET_SUFFIX = ".weights"
CHECKPOINT_SUFFIXES = (".pth", ".pt", ".ckpt", DARKNET_SUFFIX)
MOST_DETECTIONS = 20_000

_RANGES = {
    "norm_eps": (0, 1),
    "nms_iou": (0.01, 1),
    "rpn_nms_iou": (0.01, 1),
    "max_detections": (1, MOST_DETECTIONS),
}
_LIST_RANGES = {
    "anchor_sizes": (1, SIDES[-1]),
    "anchor_ratios": (0.01, 100),
    "mean": (0, 255),
    "std": (0.001, 255),
}


@dataclass(frozen=True)
class CheckpointHints:
    """The arguments that a torchvision or Darknet detector was built with. None means its default.

    Args:
        class_names: In the order of their labels, with or without the background.
        short_side: `min_size`.
        long_side: `max_size`.
        norm_eps: The epsilon of the backbone's batch norms.
        anchor_sizes: The sizes of every pyramid level in turn, or those that all levels share.
        anchor_ratios: Height over width.
        mean: `image_mean`: one number or three, for pixels from 0 to 1.
        std: `image_std`, likewise.
        nms_iou: `box_nms_thresh`.
        rpn_nms_iou: `rpn_nms_thresh`.
        max_detections: `box_detections_per_img`.
        cfg: The path of a Darknet model's `.cfg`.
        digest: Of what the files beside a Darknet model say. It is filled in for you.
    """

    class_names: tuple[str, ...] | None = None
    short_side: int | None = None
    long_side: int | None = None
    norm_eps: float | None = None
    anchor_sizes: tuple[float, ...] | None = None
    anchor_ratios: tuple[float, ...] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    nms_iou: float | None = None
    rpn_nms_iou: float | None = None
    max_detections: int | None = None
    cfg: str | None = None
    digest: str | None = None

    def __post_init__(self) -> None:
        if self.cfg is not None:
            object.__setattr__(self, "cfg", str(Path(self.cfg).expanduser().absolute()))
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UsageError(f"{_flag(name)} takes a number from {least:g} to {most:g}.")
        for name, limits in _LIST_RANGES.items():
            numbers = parse_numbers(_flag(name), getattr(self, name), *limits)
            if numbers and name in ("mean", "std"):
                numbers = _per_channel(name, numbers)
            object.__setattr__(self, name, numbers or None)

    def refuse(self, model: str, *names: str) -> None:
        """Raise if any of `names` is given."""
        for name in names:
            if getattr(self, name) is not None:
                raise UsageError(f"{_flag(name)} does not apply to {model}.")

    def applied_to(self, output: OutputConfig) -> OutputConfig:
        return replace(output, **stated(nms_iou=self.nms_iou, max_detections=self.max_detections))


def stated(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _per_channel(name: str, numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) not in (1, 3) or max(numbers) > 1:
        raise UsageError(
            f"{_flag(name)} takes one number or three, for pixels from 0 to 1. "
            "If the model was fed 0 to 255, divide its mean and deviation by 255."
        )
    return numbers * (3 // len(numbers))


class CheckpointOptions(TypedDict, total=False):
    """`CheckpointHints` as the commands' options. A list may be text, as in `"0.5,1,2"`."""

    class_names: str | os.PathLike[str] | Iterable[str] | None
    size: Numbers | None
    norm_eps: float | None
    anchor_sizes: Numbers | None
    anchor_ratios: Numbers | None
    mean: Numbers | None
    std: Numbers | None
    nms_iou: float | None
    rpn_nms_iou: float | None
    max_detections: int | None
    cfg: str | os.PathLike[str] | None


def checkpoint_hints(**options: Unpack[CheckpointOptions]) -> CheckpointHints:
    """Check the options of a command that opens a model."""
    if unknown := options.keys() - CheckpointOptions.__annotations__:
        raise UsageError(f"There is no option '{min(unknown)}'.")
    names, sides = _class_names(options.pop("class_names", None)), options.pop("size", None)
    return CheckpointHints(names, *parse_size(sides), **options)  # type: ignore[misc, arg-type]


def split_training_options(
    init: str | os.PathLike[str] | None, **options: Unpack[CheckpointOptions]
) -> tuple[CheckpointHints | None, CheckpointHints]:
    """What `train`'s options say of the file that it starts from, and what of the new model.

    Only the sides and anchors of the second are set. With a torchvision file, the anchors describe
    that file and the size describes both.
    """
    hints = checkpoint_hints(**options)
    size = {"short_side": hints.short_side, "long_side": hints.long_side}
    if init and os.fspath(init).lower().endswith(CHECKPOINT_SUFFIXES):
        return hints, CheckpointHints(**size)  # type: ignore[arg-type]
    own = size | {"anchor_sizes": hints.anchor_sizes, "anchor_ratios": hints.anchor_ratios}
    rest = CheckpointHints(**vars(hints) | dict.fromkeys(own))
    if not init and (stray := [name for name, value in vars(rest).items() if value is not None]):
        raise UsageError(
            f"{_flag(stray[0])} describes a torchvision or Darknet file; give that as --init."
        )
    return rest if init else None, CheckpointHints(**own)  # type: ignore[arg-type]


def _class_names(names: str | os.PathLike[str] | Iterable[str] | None) -> tuple[str, ...] | None:
    from frcnn_cli.data.text import read_lines

    if isinstance(names, os.PathLike) or (isinstance(names, str) and os.path.isfile(names)):
        return tuple(line for _, line in read_lines(Path(names)))
    if isinstance(names, str):
        return tuple(comma_list(names))
    return None if names is None else tuple(names)
