"""The papers' pooling, in which a region and its bins are rounded to whole cells."""

from collections.abc import Sequence

import torch
import torchvision
from torch import Tensor

from frcnn_cli.ops.pooling import weighted_gather
from frcnn_cli.ops.window_pooling import windowed_max_pool


def roi_max_pool(
    maps: Sequence[Tensor],
    strides: Sequence[float],
    boxes: Tensor,
    levels: Tensor,
    size: int,
    longest: float,
) -> Tensor:
    """Fast R-CNN's: the maximum of each bin, as `[N * R, size, size, C]`.

    An export counts on no side of a box being over `longest`.
    """
    image = torch.arange(boxes.shape[0], device=boxes.device, dtype=boxes.dtype)
    regions = torch.cat([image[:, None, None].expand(-1, boxes.shape[1], 1), boxes], dim=2)
    pooled = None
    for number, (level, stride) in enumerate(zip(maps, strides, strict=True)):
        here = _max_pool(level.float(), regions.flatten(0, 1), size, stride, longest)
        mine = (levels == number).reshape(-1, 1, 1, 1)
        pooled = here if pooled is None else torch.where(mine, here, pooled)
    assert pooled is not None
    return pooled.to(maps[0].dtype)


def _max_pool(
    features: Tensor, regions: Tensor, size: int, stride: float, longest: float
) -> Tensor:
    if torch.compiler.is_exporting():
        return windowed_max_pool(features, regions, size, stride, longest)
    if features.is_cpu and not features.requires_grad and not torch.compiler.is_compiling():
        from frcnn_cli.ops.kernels.max_pool_numba import max_pool

        return max_pool(features, regions, size, stride)
    return torchvision.ops.roi_pool(features, regions, size, 1 / stride).permute(0, 2, 3, 1)


def position_sensitive_pool(maps: Tensor, stride: int, boxes: Tensor, size: int) -> Tensor:
    """R-FCN's: each bin averages its own maps, and the bins vote by their mean.

    Takes `[N, size * size * D, H, W]` and gives `[N, R, D]`. In a summed-area table, a bin's sum
    costs four look-ups whatever its size.
    """
    images, _, height, width = maps.shape
    sums = maps.float().permute(0, 2, 3, 1).cumsum(dim=1).cumsum(dim=2)
    sums = torch.nn.functional.pad(sums, (0, 0, 1, 0, 1, 0))
    x1, y1, x2, y2 = (boxes.detach() / stride + 0.5).floor().long().reshape(-1, 4).split(1, dim=1)
    x, x_weights = _bin_borders(x1, x2, width, size)
    y, y_weights = _bin_borders(y1, y2, height, size)
    image = torch.arange(images, device=boxes.device)[:, None].expand(-1, boxes.shape[1])
    row = (image.reshape(-1, 1, 1) * (height + 1) + y) * (width + 1)
    bins = torch.arange(size * size, device=boxes.device).reshape(size, size, 1, 1)
    index = (row[:, :, None, :, None] + x[:, None, :, None, :]) * (size * size) + bins
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    table = sums.reshape(-1, maps.shape[1] // (size * size))
    return weighted_gather(table, index.flatten(1), weights.flatten(1)).unflatten(
        0, boxes.shape[:2]
    )


def _bin_borders(start: Tensor, end: Tensor, cells: int, size: int) -> tuple[Tensor, Tensor]:
    """Along one axis, each bin's floored start and ceiled end, with their weights in the mean."""
    length, bins = (end - start).clamp(min=1), torch.arange(size, device=start.device)
    borders = [start + bins * length // size, start + ((bins + 1) * length + size - 1) // size]
    low, high = (torch.minimum(each, start.new_full((1,), cells)) for each in borders)
    weight = 1 / (size * (high - low).clamp(min=1))
    return torch.stack([low, high], dim=-1), torch.stack([-weight, weight], dim=-1)
