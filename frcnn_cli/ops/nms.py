"""Non-maximum suppression with a fixed-size result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

import torch
import torchvision
from torch import Tensor

from frcnn_cli.console import warn
from frcnn_cli.errors import first_line, is_out_of_memory
from frcnn_cli.ops.select import PADDING_SCORE, take, top_k

Kernel = Literal["torchvision", "numba"]
_KERNEL: ContextVar[Kernel] = ContextVar("nms_kernel", default="torchvision")


@contextmanager
def nms_kernel(name: Kernel) -> Iterator[None]:
    """Choose the CPU's kernel for this block. numba's takes time to load, and suits long jobs."""
    token = _KERNEL.set(name)
    try:
        yield
    finally:
        _KERNEL.reset(token)


def _on_host(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    """Any other device's boxes make one trip to the CPU, which it has to wait for."""
    by_numba = _KERNEL.get() == "numba" or not scores.is_cpu
    kernel = _numba_rows if by_numba else _torchvision_rows
    return kernel(boxes.cpu().float(), scores.cpu().float(), threshold, limit).to(scores.device)


def _numba_rows(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    from frcnn_cli.ops.kernels import nms_numba

    return nms_numba.nms_keep(boxes, scores, threshold, limit)


def _torchvision_rows(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    """Row by row: `batched_nms` shifts the rows far apart, which float32 cannot do exactly."""
    keep = scores > PADDING_SCORE
    for row in (keep.sum(dim=1) > 1).nonzero().flatten().tolist():
        slots = keep[row].nonzero().flatten()
        survivors = torchvision.ops.nms(boxes[row, slots], scores[row, slots], threshold)
        keep[row] = False
        keep[row, slots[survivors]] = True
    return keep


class CudaNms:
    """The Triton kernel until it first fails, and from then on the CPU's."""

    def __init__(self) -> None:
        self.waits_for_host = False

    def __call__(self, boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
        if not self.waits_for_host:
            try:
                from frcnn_cli.ops.kernels import nms_triton

                nms_triton.verify(scores.device)
                return nms_triton.nms_keep(boxes, scores, threshold, limit)
            except Exception as error:  # Triton's and the C compiler's share no narrower base.
                if is_out_of_memory(error):
                    raise
                self.waits_for_host = True
                warn(
                    "NMS moves to the CPU, which is slower. Its GPU kernel needs Triton and a C "
                    f"compiler, and failed: {first_line(error)}"
                )
        return _on_host(boxes, scores, threshold, limit)


CUDA_NMS = CudaNms()


@torch.library.custom_op("frcnn::nms_keep", mutates_args=())
def nms_keep(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    """Mark the survivors in each row of `[B, R, 4]` boxes and `[B, R]` scores.

    A box falls to a better one that it overlaps by more than `threshold`. Slots scored
    `PADDING_SCORE` take no part. A kernel may stop after a row's best `limit` survivors.
    """
    return (CUDA_NMS if scores.is_cuda else _on_host)(boxes, scores, threshold, limit)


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
