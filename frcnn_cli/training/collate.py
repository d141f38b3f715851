"""A batch's canvases as tensors: their pixels, true boxes, proposals and teacher's features."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.data.augment import View
from frcnn_cli.data.media.images import Size
from frcnn_cli.ops.matching import Targets
from frcnn_cli.training.teacher import HINT_STRIDE, Teacher

SLOT_MULTIPLE = 8


class Piece(NamedTuple):
    """An image as it is shown on a canvas."""

    path: Path
    objects: NDArray[np.void]
    view: View
    left: int
    top: int


Scene = list[Piece]


def paint(scenes: list[Scene], canvas: Size, blank: tuple[float, ...]) -> tuple[Tensor, Tensor]:
    """The pixels, and how far the images reach on each canvas."""
    pixels = np.empty((len(scenes), canvas[1], canvas[0], 3), dtype=np.uint8)
    pixels[:] = np.tile(np.round(np.multiply(blank, 255)), (canvas[0], 1))
    sizes = np.zeros((len(scenes), 2), dtype=np.float32)
    for row, scene in enumerate(scenes):
        for _, _, view, left, top in scene:
            right, bottom = left + view.pixels.shape[1], top + view.pixels.shape[0]
            pixels[row, top:bottom, left:right] = view.pixels
            sizes[row] = np.maximum(sizes[row], (right, bottom))
    return torch.from_numpy(pixels), torch.from_numpy(sizes)


def targets_of(scenes: list[Scene], seeds: NDArray[np.int64]) -> Targets:
    most = max(sum(len(piece.objects) for piece in scene) for scene in scenes)
    shape = (len(scenes), (most // SLOT_MULTIPLE + 1) * SLOT_MULTIPLE)
    boxes, labels = np.zeros((*shape, 4), dtype=np.float32), np.zeros(shape, dtype=np.int64)
    valid, ignored = np.zeros((2, *shape), dtype=bool)
    for row, scene in enumerate(scenes):
        used = 0
        for _, objects, view, left, top in scene:
            slots = row, slice(used, used := used + len(objects))
            boxes[slots] = view.boxes[: len(objects)] + np.tile((left, top), 2)
            labels[slots] = objects["label"]
            valid[slots] = view.recognisable[: len(objects)] & ~objects["crowd"]
            ignored[slots] = ~valid[slots]
    return Targets(*map(torch.from_numpy, (boxes, labels, valid, ignored, seeds)))


def proposals_of(scenes: list[Scene], count: int) -> Tensor:
    """They follow a view's true boxes. No recipe has both proposals and mosaics."""
    regions = np.zeros((len(scenes), count, 4), dtype=np.float32)
    for row, ((_, objects, view, _, _),) in enumerate(scenes):
        moved = (view.boxes * view.recognisable[:, None])[len(objects) :]
        regions[row, : len(moved)] = moved
    return torch.from_numpy(regions)


def hints_of(scenes: list[Scene], canvas: Size, teacher: Teacher) -> Tensor:
    columns, rows = (side // HINT_STRIDE for side in canvas)
    hints = torch.zeros(len(scenes), rows, columns, teacher.width).permute(0, 3, 1, 2)
    for row, scene in enumerate(scenes):
        for path, _, view, left, top in scene:
            part, x, y = teacher.hints(path, view), left // HINT_STRIDE, top // HINT_STRIDE
            hints[row, :, y : y + part.shape[1], x : x + part.shape[2]] = part
    return hints
