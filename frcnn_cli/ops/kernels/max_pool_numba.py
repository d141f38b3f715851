"""RoI max pooling for inference on the CPU, eight channels at a time."""

from typing import Any

import numba
import numpy as np
from torch import Tensor

from frcnn_cli.jit import kernel
from frcnn_cli.ops.kernels.threads import share_threads


@numba.njit(inline="always")
def _span(start: int, end: int, place: int, size: int, cells: int) -> tuple[int, int]:
    step = np.float32(max(end - start + 1, 1)) / np.float32(size)  # Singles, as Caffe rounds.
    low, high = np.floor(np.float32(place) * step), np.ceil(np.float32(place + 1) * step)
    return min(max(start + int(low), 0), cells), min(max(start + int(high), 0), cells)


@kernel(nogil=True, parallel=True)
def _pool(maps: Any, images: Any, cells: Any, out: Any) -> None:
    size = out.shape[1]
    for region in numba.prange(len(out)):
        features, box = maps[images[region]], cells[region]
        for row in range(size):
            top, bottom = _span(box[1], box[3], row, size, features.shape[0])
            for column in range(size):
                left, right = _span(box[0], box[2], column, size, features.shape[1])
                best = out[region, row, column]
                best[:] = -np.inf if top < bottom and left < right else 0
                for y in range(top, bottom):
                    for x in range(left, right):
                        cell = features[y, x]
                        for k in range(len(best)):
                            best[k] = cell[k] if cell[k] > best[k] else best[k]


def max_pool(features: Tensor, regions: Tensor, size: int, stride: float) -> Tensor:
    out = features.new_empty(len(regions), size, size, features.shape[1])
    cells = (regions[:, 1:] * (1 / stride) + 0.5).floor().long()
    share_threads()
    maps = features.permute(0, 2, 3, 1).contiguous()
    _pool(maps.numpy(), regions[:, 0].long().numpy(), cells.numpy(), out.numpy())
    return out
