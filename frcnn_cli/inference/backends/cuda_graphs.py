"""Replaying `predict` as a CUDA graph, which launches its hundreds of kernels as one."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.structures import Prediction
from frcnn_cli.ops.nms import nms_kernel

CAPTURE_AFTER = 3
"""Eager runs of a shape before it is thought common enough to repay a capture."""
MOST_GRAPHS = 32


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Tensor
    sizes: Tensor
    found: Prediction


class GraphedPredict:
    """Call it from one thread at a time."""

    def __init__(self, model: DetectionModel) -> None:
        self.model = model
        self._seen: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, _Captured] = {}
        # Graphs can share scratch memory, since each result is copied out before the next replay.
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, batch: Tensor, sizes: Tensor, proposals: None = None) -> Prediction:
        self._seen[batch.shape] += 1
        if batch.shape not in self._graphs:
            if self._seen[batch.shape] <= CAPTURE_AFTER or len(self._graphs) >= MOST_GRAPHS:
                return self.model.predict(batch, sizes)
            self._graphs[batch.shape] = self._capture(batch.clone(), sizes.clone())
        captured = self._graphs[batch.shape]
        captured.batch.copy_(batch)
        captured.sizes.copy_(sizes)
        captured.graph.replay()
        return {name: tensor.clone() for name, tensor in captured.found.items()}

    def _capture(self, batch: Tensor, sizes: Tensor) -> _Captured:
        graph = torch.cuda.CUDAGraph()
        with nms_kernel("triton"):
            self.model.predict(batch, sizes)  # Compiles the NMS kernel, which a capture cannot.
            # Other threads go on uploading images meanwhile.
            with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
                found = self.model.predict(batch, sizes)
        return _Captured(graph, batch, sizes, found)
