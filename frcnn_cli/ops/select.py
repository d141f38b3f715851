"""Picking a fixed number of entries from each image's row."""

import torch
import torch.nn.functional as F
from torch import Tensor

PADDING_SCORE = -(2.0**15)
"""The score of an empty slot: below any real one, and exact in float16 and bfloat16.

It is finite because ONNX Runtime's CUDA TopK pads with the lowest float, which would outrank
-inf and bring indices from past the row. Arithmetic on a score must leave its padding alone.
"""


def top_k(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best of `[N, A]` and their indices. `PADDING_SCORE` fills a short row."""
    best, index = F.pad(scores, (0, count), value=PADDING_SCORE).topk(count, dim=1)
    return best, torch.where(best > PADDING_SCORE, index, 0)


def take(rows: Tensor, index: Tensor) -> Tensor:
    """Rows `[N, K]` of `[N, A, D]`, as `[N, K, D]`."""
    return rows.gather(1, index.unsqueeze(-1).expand(-1, -1, rows.shape[-1]))
