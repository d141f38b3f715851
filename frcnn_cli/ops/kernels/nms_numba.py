"""The compiled CPU kernel as `nms_keep`."""

import numpy as np
import torch
from torch import Tensor

from frcnn_cli.ops.kernels.suppression import suppress
from frcnn_cli.ops.select import PADDING_SCORE


def nms_keep(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    keep = torch.zeros(scores.shape, dtype=torch.bool)
    scores = torch.where(scores > PADDING_SCORE, scores, -torch.inf)
    arrays = (tensor.detach().contiguous().numpy() for tensor in (boxes, scores))
    suppress(next(arrays), next(arrays), np.float32(threshold), limit, keep.numpy())
    return keep
