"""NMS compiled for the CPU, where it compares eight boxes at a time. Imports no torch."""

from typing import Any

import numpy as np

from frcnn_cli.jit import kernel


@kernel(nogil=True)
def suppress(boxes: Any, scores: Any, threshold: Any, limit: int, keep: Any) -> None:
    zero = np.float32(0)
    for row in range(len(scores)):
        present = np.flatnonzero(scores[row] > -np.inf)
        order = present[np.argsort(-scores[row][present], kind="mergesort")]
        corners = boxes[row][order].T.copy()
        areas = (corners[2] - corners[0]) * (corners[3] - corners[1])
        fallen, kept = np.zeros(len(order), np.int32), 0
        for best in range(len(order)):
            if fallen[best] or kept == limit:
                continue
            keep[row, order[best]], kept = True, kept + 1
            x1, y1, x2, y2 = (
                corners[0, best:],
                corners[1, best:],
                corners[2, best:],
                corners[3, best:],
            )
            left, top, right, bottom, own = x1[0], y1[0], x2[0], y2[0], areas[best]
            rest, area = fallen[best:], areas[best:]
            for k in range(len(rest)):
                width = max(min(x2[k], right) - max(x1[k], left), zero)
                shared = width * max(min(y2[k], bottom) - max(y1[k], top), zero)
                rest[k] |= np.int32(shared > threshold * (own + area[k] - shared))


def survivors(ranked: Any, threshold: float) -> Any:
    """The `[R]` mask that NMS leaves of `[R, 4]` boxes, given best first."""
    keep, ranks = np.zeros((1, len(ranked)), bool), np.arange(len(ranked), dtype=np.float32)
    boxes = np.ascontiguousarray(ranked[None], np.float32)
    suppress(boxes, -ranks[None], np.float32(threshold), len(ranked), keep)
    return keep[0]
