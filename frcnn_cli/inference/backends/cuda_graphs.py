"""Replaying `predict` as a CUDA graph, which launches its hundreds of kernels as one."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch

from frcnn_cli.console import warn
from frcnn_cli.errors import first_line, is_out_of_memory
from frcnn_cli.models.preprocess import Inputs
from frcnn_cli.models.structures import Prediction
from frcnn_cli.ops.nms import CUDA_NMS

CAPTURE_AFTER = 3
"""Eager runs of a shape before it is thought common enough to repay a capture."""
MOST_GRAPHS = 32


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    found: Prediction


class GraphedPredict:
    """Stands for `predict`, on the device's own thread. After any failure it stays eager."""

    def __init__(self, predict: Callable[[Inputs], Prediction]) -> None:
        self._predict, self.enabled = predict, True
        self._seen: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, _Captured] = {}
        # Graphs can share scratch memory, since each result is copied out before the next replay.
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __call__(self, inputs: Inputs) -> Prediction:
        if self.enabled:
            try:
                return self._replay(inputs)
            except RuntimeError as error:
                # With no graph to blame, it is for a smaller batch to mend.
                if is_out_of_memory(error) and not self.graphs:
                    raise
                self.enabled = False
                self.graphs.clear()
                warn(f"Going on without CUDA graphs: {first_line(error)}")
        return self._predict(inputs)

    def _replay(self, inputs: Inputs) -> Prediction:
        self._seen[shape := inputs.batch.shape] += 1
        if shape not in self.graphs:
            if self._seen[shape] <= CAPTURE_AFTER or len(self.graphs) >= MOST_GRAPHS:
                return self._predict(inputs)
            self.graphs[shape] = self._capture(inputs)
        captured = self.graphs[shape]
        for fixed, new in zip(captured.inputs, inputs, strict=True):
            if fixed is not None and new is not None:
                fixed.copy_(new)
        captured.graph.replay()
        return {name: tensor.clone() for name, tensor in captured.found.items()}

    def _capture(self, inputs: Inputs) -> _Captured:
        """The eager runs of this shape have compiled its kernels, which a capture could not."""
        if CUDA_NMS.waits_for_host:
            raise RuntimeError("they cannot hold an NMS that runs on the CPU.")
        graph = torch.cuda.CUDAGraph()
        fixed = Inputs._make(None if each is None else each.clone() for each in inputs)
        torch.cuda.synchronize()
        # A capture that fails leaves its stream current; this block puts the usual one back.
        with torch.cuda.stream(self._stream):
            self._predict(fixed)  # cuBLAS sets up a workspace for each stream.
            # Other threads go on pinning memory and waiting for results meanwhile.
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                found = self._predict(fixed)
        return _Captured(graph, fixed, found)
