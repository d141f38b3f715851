"""Non-maximum suppression with a fixed-size result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Literal

import torch
import torchvision
from torch import Tensor

from frcnn_cli.ops.select import PADDING_SCORE, take, top_k

Kernel = Literal["torchvision", "numba", "triton"]
_KERNEL: ContextVar[Kernel] = ContextVar("nms_kernel", default="torchvision")


@contextmanager
def nms_kernel(name: Kernel) -> Iterator[None]:
    """Choose the kernel for this block. Ours need compiling, and so suit long jobs only."""
    token = _KERNEL.set(name)
    try:
        yield
    finally:
        _KERNEL.reset(token)


@torch.library.custom_op("frcnn::nms_keep", mutates_args=())
def nms_keep(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    """Mark the survivors in each row of `[B, R, 4]` boxes and `[B, R]` scores.

    A box falls to a better one that it overlaps by more than `threshold`. Slots scored
    `PADDING_SCORE` take no part. A kernel may stop after a row's best `limit` survivors.
    """
    if (kernel := _KERNEL.get()) != "torchvision":
        return import_module(f"frcnn_cli.ops.kernels.nms_{kernel}").nms_keep(
            boxes, scores, threshold, limit
        )
    device, boxes, scores = scores.device, boxes.float().cpu(), scores.float().cpu()
    # Row by row: `batched_nms` shifts the rows far apart, which float32 cannot do exactly.
    keep = scores > PADDING_SCORE
    for row in (keep.sum(dim=1) > 1).nonzero().flatten().tolist():
        slots = keep[row].nonzero().flatten()
        survivors = torchvision.ops.nms(boxes[row, slots], scores[row, slots], threshold)
        keep[row] = False
        keep[row, slots[survivors]] = True
    return keep.to(device)


@nms_keep.register_fake
def _(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    return scores.new_empty(scores.shape, dtype=torch.bool)


def grouped_nms(
    boxes: Tensor, scores: Tensor, threshold: float, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Suppress within each group (a class or a pyramid level), then keep the best overall.

    Takes `[N, groups, R, 4]` and `[N, groups, R]`. Returns boxes `[N, count, 4]`, scores (best
    first, `PADDING_SCORE` when too few survive) and the group of each.
    """
    keep = nms_keep(boxes.detach().flatten(0, 1), scores.flatten(0, 1), threshold, count)
    best, index = top_k(torch.where(keep.view_as(scores), scores, PADDING_SCORE).flatten(1), count)
    return take(boxes.flatten(1, 2), index), best, index // scores.shape[2]
