"""What passes between a detector's parts. Every tensor has a fixed shape."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.models.config import InputConfig
from frcnn_cli.ops.boxes import area, clip, has_sides_of

Prediction = dict[str, Tensor]
"""`boxes [N, K, 4]`, `scores [N, K]`, `labels [N, K]` and `counts [N]`.

An image's first `counts` slots hold its detections, best first, and the rest are zero. Any further
entry is `[N, K, ...]`, and reaches the ONNX graph and `Detections.extras` under its name.
"""

Stages = list[tuple[str, Callable[..., object]]]
"""The methods that a timer can watch, in the order that they run, each with its stage's name."""


class Features(NamedTuple):
    """The work that all of an image's regions share."""

    batch: Tensor  # [N, 3, H, W], which the maps were computed from
    maps: list[Tensor]  # [N, D, H / stride, W / stride], for each stride or else for each zoom
    backbone_output: Tensor  # the backbone's last map, before any neck
    backbone_maps: tuple[Tensor, ...] = ()  # its finest maps too, where a mask head reads them


class FeatureSpec(NamedTuple):
    """What a trunk's `Features` will be, for building the parts that read them."""

    channels: int
    strides: tuple[int, ...]
    backbone_channels: int
    backbone_stride: int
    input: InputConfig


class Proposals(NamedTuple):
    """The regions that the second stage scores."""

    boxes: Tensor  # [N, R, 4], best first
    valid: Tensor  # [N, R]
    objectness: Tensor | None = None  # [N, R] logits, where an RPN ranked them

    def first(self, count: int) -> "Proposals":
        objectness = None if self.objectness is None else self.objectness[:, :count]
        return Proposals(self.boxes[:, :count], self.valid[:, :count], objectness)

    @staticmethod
    def within(boxes: Tensor, sizes: Tensor) -> "Proposals":
        """Clipped to their images. A box that is then empty, such as padding, is no proposal."""
        boxes = clip(boxes, sizes)
        valid = has_sides_of(boxes, 0) & (area(boxes) > 0)
        return Proposals(torch.where(valid.unsqueeze(-1), boxes, 0), valid)
