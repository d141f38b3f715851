"""NMS that never waits for the host, so that a CUDA graph can hold it."""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from frcnn_cli.ops.select import PADDING_SCORE, take

LEAST_BLOCK = 512
"""Each size of block is compiled apart, so short rows share one."""


@triton.jit(do_not_specialize=["count", "limit"])
def _suppress(  # type: ignore[no-untyped-def]
    boxes, present, keep, count, threshold, limit, block: tl.constexpr
):
    """One program a row, holding its ranked boxes in registers. A round keeps one box."""
    start = tl.program_id(0).to(tl.int64) * count
    slot = tl.arange(0, block)
    inside = slot < count
    corners = boxes + (start + slot) * 4
    x1, y1 = tl.load(corners, inside, 0.0), tl.load(corners + 1, inside, 0.0)
    x2, y2 = tl.load(corners + 2, inside, 0.0), tl.load(corners + 3, inside, 0.0)
    area = (x2 - x1) * (y2 - y1)
    waiting = tl.load(present + start + slot, inside, 0) != 0
    best = tl.min(tl.where(waiting, slot, count), axis=0)
    kept = 0
    while (best < count) & (kept < limit):
        tl.store(keep + start + best, 1)
        corner = boxes + (start + best) * 4
        left, top = tl.load(corner), tl.load(corner + 1)
        right, bottom = tl.load(corner + 2), tl.load(corner + 3)
        width = tl.maximum(tl.minimum(x2, right) - tl.maximum(x1, left), 0.0)
        height = tl.maximum(tl.minimum(y2, bottom) - tl.maximum(y1, top), 0.0)
        union = area + (right - left) * (bottom - top) - width * height
        waiting = waiting & (slot > best) & (width * height <= threshold * union)
        best = tl.min(tl.where(waiting, slot, count), axis=0)
        kept += 1


def launch_options(count: int) -> dict[str, Any]:
    """For rows of `count` boxes. With no fused multiply-add, it rounds just as the CPU does."""
    block = max(LEAST_BLOCK, triton.next_power_of_2(count))
    return {"block": block, "num_warps": min(32, max(4, block // 256)), "enable_fp_fusion": False}


def nms_keep(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    ranked, order = scores.sort(dim=1, descending=True, stable=True)
    rows, count = scores.shape
    keep = torch.zeros(rows, count, dtype=torch.int32, device=scores.device)
    kernel: Any = _suppress[(rows,)]
    with torch.cuda.device_of(scores):  # Triton launches on the current device.
        kernel(
            take(boxes, order).float().contiguous(),
            (ranked > PADDING_SCORE).int().contiguous(),
            keep,
            count,
            threshold,
            limit,
            **launch_options(count),
        )
    return torch.zeros_like(keep).scatter_(1, order, keep).bool()


@cache
def verify(device: torch.device) -> None:
    """The kernel is compiled on the user's machine, so it first has to give a known answer."""
    # A chain of boxes, each of which overlaps only its neighbours by more than a half.
    left = torch.arange(300.0, device=device)
    boxes = torch.stack([left, 0 * left, left + 4, 0 * left + 1], dim=1)
    if not torch.equal(nms_keep(boxes[None], left[None], 0.5, 300)[0], left % 2 == 1):
        raise RuntimeError("it gave a wrong answer to a test")
