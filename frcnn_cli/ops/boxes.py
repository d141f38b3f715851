"""Box geometry and the R-CNN delta coding."""

import math

import torch
from torch import Tensor

# A delta may grow a 16-pixel box to 1,000 pixels, and so exp() cannot overflow.
MAX_LOG_GROWTH = math.log(1000 / 16)
TINY = 1e-9


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def has_sides_of(boxes: Tensor, minimum: float) -> Tensor:
    extent = sides(boxes)
    return (extent[..., 0] >= minimum) & (extent[..., 1] >= minimum)


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """Shared area of every pair: `[..., P, 4]` and `[..., Q, 4]` give `[..., P, Q]`."""
    a = first.transpose(-1, -2).contiguous().unsqueeze(-1).unbind(-3)
    b = second.transpose(-1, -2).contiguous().unsqueeze(-2).unbind(-3)
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp(min=0)
    height = (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp(min=0)
    return width * height


def iou(first: Tensor, second: Tensor, shared: Tensor | None = None) -> Tensor:
    """IoU of every pair, shaped like `intersection`, which may be passed in as `shared`."""
    if shared is None:
        shared = intersection(first, second)
    union = area(first).unsqueeze(-1) + area(second).unsqueeze(-2) - shared
    return shared / union.clamp(min=TINY)


def paired_iou(first: Tensor, second: Tensor, generalised: bool = False) -> Tensor:
    """The IoU of `[..., 4]` boxes, each with its own partner.

    The `generalised` one also falls with the gap in their hull (Rezatofighi et al., 2019).
    """
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    common = (low[..., 2:] - high[..., :2]).clamp(min=0)
    shared = common[..., 0] * common[..., 1]
    union = (area(first) + area(second) - shared).clamp(min=TINY)
    if not generalised:
        return shared / union
    hull = area(torch.cat([low[..., :2], high[..., 2:]], dim=-1)).clamp(min=TINY)
    return shared / union - (hull - union) / hull


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Keep `[N, ..., 4]` boxes inside images of `[N, 2]` sizes."""
    limits = torch.cat([sizes, sizes], dim=1).reshape(-1, *[1] * (boxes.dim() - 2), 4)
    return torch.minimum(boxes.clamp(min=0), limits)


def rescale(boxes: Tensor, sizes: Tensor, new_sizes: Tensor) -> Tensor:
    """`[N, R, 4]` boxes, as their images go from one of the `[N, 2]` sizes to the other."""
    return clip(boxes * (new_sizes / sizes).repeat(1, 2).unsqueeze(1), new_sizes)


def is_inside(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Which of `[N or 1, A, 4]` boxes cross no border of their image."""
    return ((boxes[..., :2] >= 0) & (boxes[..., 2:] <= sizes.unsqueeze(1))).all(dim=-1)


def encode(boxes: Tensor, references: Tensor, weights: tuple[float, float]) -> Tensor:
    """Deltas that move `references` onto `boxes`; `weights` scale the shift and the growth."""
    extent, target = sides(references).clamp(min=TINY), sides(boxes).clamp(min=TINY)
    shift = (boxes[..., :2] + 0.5 * target - references[..., :2] - 0.5 * extent) / extent
    return torch.cat([weights[0] * shift, weights[1] * torch.log(target / extent)], dim=-1)


def decode(deltas: Tensor, references: Tensor, weights: tuple[float, float]) -> Tensor:
    """The inverse of `encode`."""
    extent = sides(references)
    centre = references[..., :2] + 0.5 * extent + deltas[..., :2] / weights[0] * extent
    half = 0.5 * extent * torch.exp((deltas[..., 2:] / weights[1]).clamp(max=MAX_LOG_GROWTH))
    return torch.cat([centre - half, centre + half], dim=-1)
