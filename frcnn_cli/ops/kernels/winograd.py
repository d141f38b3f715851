"""3x3 convolution by Winograd's F(4, 3) (Lavin and Gray, 2016): a quarter of the multiplications.

Each 6x6 patch and each filter move to a basis where convolving is a product per position. So
the work becomes 36 matrix products, between two compiled passes over channels-last memory.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from frcnn_cli.jit import kernel
from frcnn_cli.ops.kernels.threads import share_threads

TILE, PATCH = 4, 6
TILE_VALUES_PER_CHUNK = 13 << 12
"""Tiles times channels in one round, which keeps the scratch memory below `LARGE_BLOCK_BYTES`."""
MOST_TILES_PER_CHUNK = 256
"""Narrow layers' filters are small, and gain more from patches that stay in cache."""

_FILTER_BASIS = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_TWO, _FOUR, _FIVE, _EIGHT = map(np.float32, (2, 4, 5, 8))  # Plain ones would widen to doubles.


def transform_filters(weight: Tensor) -> Tensor:
    """`[K, C, 3, 3]` filters as those of a 1x1 convolution in 36 groups, `[36 * K, C, 1, 1]`."""
    basis = torch.tensor(_FILTER_BASIS, dtype=torch.float64)
    moved = torch.kron(basis, basis).float() @ weight.permute(2, 3, 0, 1).reshape(9, -1)
    return moved.reshape(-1, weight.shape[1], 1, 1)


@numba.njit(inline="always", fastmath=True)
def _spread(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, out: Any) -> None:
    """Six values a channel into the Winograd basis."""
    for k in range(len(a)):
        out[0, k] = _FOUR * a[k] - _FIVE * c[k] + e[k]
    for k in range(len(a)):
        out[5, k] = _FOUR * b[k] - _FIVE * d[k] + f[k]
    for k in range(len(a)):
        even, odd = e[k] - _FOUR * c[k], d[k] - _FOUR * b[k]
        out[1, k], out[2, k] = even + odd, even - odd
    for k in range(len(a)):
        even, odd = e[k] - c[k], _TWO * (d[k] - b[k])
        out[3, k], out[4, k] = even + odd, even - odd


@numba.njit(inline="always", fastmath=True)
def _collect(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, out: Any) -> None:
    """Six products a channel back to four outputs."""
    for k in range(len(a)):
        near, far = b[k] + c[k], d[k] + e[k]
        out[0, k], out[2, k] = a[k] + near + far, near + _FOUR * far
    for k in range(len(a)):
        near, far = b[k] - c[k], d[k] - e[k]
        out[1, k], out[3, k] = near + _TWO * far, near + _EIGHT * far + f[k]


@numba.njit(inline="always")
def _corner(tile: Any, height: int, width: int) -> tuple[int, int, int]:
    across, down = (width + TILE - 1) // TILE, (height + TILE - 1) // TILE
    return tile // (across * down), tile // across % down * TILE, tile % across * TILE


@kernel(parallel=True, fastmath=True, nogil=True)
def _transform_patches(maps: Any, first_tile: int, out: Any) -> None:
    """From `[N, H, W, C]` into `[tiles, 6, 6, C]`."""
    _, height, width, channels = maps.shape
    for tile in numba.prange(len(out)):
        image, top, left = _corner(first_tile + np.int64(tile), height, width)
        zeros = np.zeros(channels, np.float32)
        rows = np.empty((PATCH, PATCH, channels), np.float32)
        for row in range(PATCH):
            y = top + row - 1
            if not 0 <= y < height:
                rows[row] = 0
                continue
            line = maps[image, y]
            _spread(
                line[left - 1] if left else zeros,
                line[left],
                line[left + 1] if left + 1 < width else zeros,
                line[left + 2] if left + 2 < width else zeros,
                line[left + 3] if left + 3 < width else zeros,
                line[left + 4] if left + 4 < width else zeros,
                rows[row],
            )
        flat = rows.reshape(PATCH, -1)
        _spread(flat[0], flat[1], flat[2], flat[3], flat[4], flat[5], out[tile].reshape(PATCH, -1))


@kernel(parallel=True, fastmath=True, nogil=True)
def _transform_products(products: Any, first_tile: int, bias: Any, least: Any, out: Any) -> None:
    """From `[tiles, 6, 6, K]` into `[N, H, W, K]`, adding `bias` and keeping at least `least`."""
    _, height, width, channels = out.shape
    for tile in numba.prange(len(products)):
        image, top, left = _corner(first_tile + np.int64(tile), height, width)
        flat, rows = (
            products[tile].reshape(PATCH, -1),
            np.empty((TILE, PATCH, channels), np.float32),
        )
        _collect(flat[0], flat[1], flat[2], flat[3], flat[4], flat[5], rows.reshape(TILE, -1))
        done = np.empty((TILE, channels), np.float32)
        for y in range(min(TILE, height - top)):
            row = rows[y]
            _collect(row[0], row[1], row[2], row[3], row[4], row[5], done)
            for x in range(min(TILE, width - left)):
                source, target = done[x], out[image, top + y, left + x]
                for k in range(channels):
                    target[k] = max(source[k] + bias[k], least)


def winograd_conv(
    features: Tensor, multiply: Callable[[Tensor], Tensor], bias: Tensor, relu: bool
) -> Tensor:
    """Convolve float32 `[N, C, H, W]` on the CPU, with stride and padding 1.

    `multiply` applies the convolution that `transform_filters` gave.
    """
    maps = features.permute(0, 2, 3, 1).contiguous()
    images, height, width, channels = maps.shape
    out = maps.new_empty(images, height, width, len(bias))
    tiles = images * -(-height // TILE) * -(-width // TILE)
    rounds = max(-(-tiles * channels // TILE_VALUES_PER_CHUNK), -(-tiles // MOST_TILES_PER_CHUNK))
    step = -(-tiles // rounds)
    least = np.float32(0 if relu else np.finfo(np.float32).min)
    share_threads()
    for first in range(0, tiles, step):
        patches = maps.new_empty(min(step, tiles - first), PATCH, PATCH, channels)
        _transform_patches(maps.numpy(), first, patches.numpy())
        products = multiply(patches.view(1, 1, len(patches), -1).permute(0, 3, 1, 2))
        products = products.permute(0, 2, 3, 1).reshape(len(patches), PATCH, PATCH, -1).contiguous()
        _transform_products(products.numpy(), first, bias.numpy(), least, out.numpy())
    return out.permute(0, 3, 1, 2)
