"""Cutting true masks to the regions that learn them."""

import torch
from torch import Tensor
from torchvision.ops import roi_align

from frcnn_cli.ops.select import take

MASKS, MASK_WINDOWS, HAS_MASK = "masks", "mask_windows", "has_mask"
"""The names in `Targets.extras` of `[N, G, h, w]` uint8 coverage from 0 to 255, the `[N, G, 4]`
box of the batch's pixels that each one spans, and `[N, G]` flags of the objects that have one.

A mask's outermost cells must be 0, since they are repeated beyond its window.
"""


@torch.no_grad()
def crop_masks(
    masks: Tensor, windows: Tensor, target: Tensor, boxes: Tensor, size: int, aligned: bool
) -> Tensor:
    """`[N, R, size, size]` coverage from 0 to 1: each of `[N, R, 4]` boxes, of its `target`."""
    images, slots, height, width = masks.shape
    low, high = take(windows, target).split(2, dim=2)
    extent = (high - low).clamp(min=1e-3)
    scale = torch.stack([width / extent[..., 0], height / extent[..., 1]], dim=2)
    cells = (boxes - low.repeat(1, 1, 2)) * scale.repeat(1, 1, 2)
    # A region that does not learn may lie anywhere, and its samples grow with its size.
    limit = 4 * max(height, width)
    owner = target + slots * torch.arange(images, device=target.device).unsqueeze(1)
    regions = torch.cat([owner.unsqueeze(2).float(), cells.clamp(-limit, limit)], dim=2)
    planes = masks.flatten(0, 1).unsqueeze(1).float()
    crops = roi_align(planes, regions.flatten(0, 1), size, aligned=aligned) / 255
    return crops.squeeze(1).unflatten(0, target.shape)
