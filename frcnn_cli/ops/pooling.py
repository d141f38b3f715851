"""RoIAlign over a feature pyramid. Each form returns `[N * R, size, size, C]`."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from frcnn_cli.ops.boxes import area


def assign_levels(boxes: Tensor, levels: int, finest_size: float) -> Tensor:
    """FPN's rule: level 0 takes boxes under twice `finest_size`, and each doubling goes one up."""
    octave = torch.log2(area(boxes).sqrt() / finest_size) + 1e-6
    return octave.detach().floor().clamp(0, levels - 1).long()


def weighted_gather(table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """For each row of `[B, taps]` indices and weights, the weighted sum of those table rows."""
    if torch.compiler.is_exporting():
        # embedding_bag would become an ONNX loop.
        return (weights.to(table.dtype).unsqueeze(1) @ F.embedding(index, table)).squeeze(1)
    if table.requires_grad:
        table = table.float()  # A cell sums the gradients of many bins.
        if table.is_cpu and not weights.requires_grad:
            from frcnn_cli.ops.kernels.gather_numba import WeightedGather

            return WeightedGather.apply(table, index, weights)
    return F.embedding_bag(index, table, per_sample_weights=weights.to(table.dtype), mode="sum")


def _axis_taps(
    start: Tensor, end: Tensor, cells: Tensor, size: int, samples: int, aligned: bool
) -> tuple[Tensor, Tensor]:
    """Along one axis, the cells that each bin reads and their weights: `[B, size, 2 * samples]`."""
    length = end - start if aligned else (end - start).clamp(min=1)
    steps = (torch.arange(size * samples, device=start.device) + 0.5) / (size * samples)
    position = (start - 0.5 if aligned else start) + steps * length
    inside = ((position >= -1) & (position <= cells)).float() / samples
    position = torch.minimum(position.clamp(min=0), cells - 1)
    low = position.floor()
    index = torch.stack([low, torch.minimum(low + 1, cells - 1)], dim=-1)
    weights = torch.stack([(1 - (position - low)) * inside, (position - low) * inside], dim=-1)
    return index.long().reshape(-1, size, 2 * samples), weights.reshape(-1, size, 2 * samples)


def roi_align(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    boxes: Tensor,
    levels: Tensor,
    size: int,
    samples: int,
    aligned: bool,
) -> Tensor:
    """Average `samples`² bilinear samples a bin, for `[N, R, 4]` boxes on their `[N, R]` levels.

    All levels become one table of cells, so that a single gather serves the whole batch.
    """
    if samples > 1 and torch.compiler.is_exporting():
        # A gather of this many taps would write out hundreds of megabytes.
        floats = [level.float() for level in maps]
        return whole_roi_align(floats, strides, boxes, levels, size, samples, aligned).to(
            maps[0].dtype
        )
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1)
    first_cell = torch.arange(boxes.shape[0], device=boxes.device)[:, None] * table.shape[1]
    rows = columns = stride = torch.zeros_like(levels)
    for number, (level, level_stride) in enumerate(zip(maps, strides, strict=True)):
        here = (levels == number).long()
        rows = rows + here * level.shape[2]
        columns = columns + here * level.shape[3]
        stride = stride + here * level_stride
        first_cell = first_cell + (levels > number).long() * (level.shape[2] * level.shape[3])

    x1, y1, x2, y2 = (boxes / stride.unsqueeze(-1)).reshape(-1, 4).split(1, dim=1)
    x, x_weights = _axis_taps(x1, x2, columns.reshape(-1, 1).float(), size, samples, aligned)
    y, y_weights = _axis_taps(y1, y2, rows.reshape(-1, 1).float(), size, samples, aligned)
    row_start = first_cell.reshape(-1, 1, 1) + y * columns.reshape(-1, 1, 1)
    index = row_start[:, :, None, :, None] + x[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    taps = 4 * samples * samples
    pooled = weighted_gather(
        table.flatten(0, 1), index.reshape(-1, taps), weights.reshape(-1, taps)
    )
    return pooled.reshape(-1, size, size, table.shape[2])


def dense_roi_align(
    features: Tensor, stride: int, boxes: Tensor, size: int, samples: int, aligned: bool
) -> Tensor:
    """`roi_align` on one map as two matrix products, which is quickest if the map is tiny."""
    x1, y1, x2, y2 = (boxes / stride).reshape(-1, 4).split(1, dim=1)

    def cell_weights(start: Tensor, end: Tensor, cells: int) -> Tensor:
        index, weights = _axis_taps(start, end, start.new_full((1,), cells), size, samples, aligned)
        hits = index.unsqueeze(-1) == torch.arange(cells, device=index.device)
        return (hits * weights.unsqueeze(-1)).sum(dim=2).to(features.dtype)

    images, channels, height, width = features.shape
    lines = features.permute(0, 2, 3, 1).flatten(2)
    bands = cell_weights(y1, y2, height).reshape(images, -1, height) @ lines
    return cell_weights(x1, x2, width).unsqueeze(1) @ bands.reshape(-1, size, width, channels)


@torch.library.custom_op("frcnn::roi_align", mutates_args=())
def whole_roi_align(
    maps: list[Tensor],
    strides: Sequence[int],
    boxes: Tensor,
    levels: Tensor,
    size: int,
    samples: int,
    aligned: bool,
) -> Tensor:
    """`roi_align` as one operator, which an export translates to ONNX's own."""
    return roi_align(maps, strides, boxes, levels, size, samples, aligned)


@whole_roi_align.register_fake
def _(
    maps: list[Tensor], strides: Any, boxes: Tensor, levels: Tensor, size: int, *_: Any
) -> Tensor:
    return maps[0].new_empty(levels.numel(), size, size, maps[0].shape[1])
