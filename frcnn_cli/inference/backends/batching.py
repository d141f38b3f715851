"""Joining what several threads ask for into batches, with no thread or timer of its own."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """Whichever caller gets the turn serves those with its key who queued in the meantime.

    So a lone caller never waits, and batches grow just when the device is the bottleneck.
    """

    def __init__(self, serve: Callable[[list[T]], Sequence[R]], most: int) -> None:
        self._serve, self._most = serve, most
        self._queue: list[tuple[Hashable, T, Future[R]]] = []
        self._turn = threading.Condition()
        self._busy = False

    def __call__(self, key: Hashable, item: T) -> R:
        answer: Future[R] = Future()
        with self._turn:
            self._queue.append((key, item, answer))
        while batch := self._next_batch(key, answer):
            try:
                results = self._serve([item for _, item, _ in batch])
                for (_, _, future), result in zip(batch, results, strict=True):
                    future.set_result(result)
            except BaseException as error:
                for _, _, future in batch:
                    future.set_exception(error)
            with self._turn:
                self._busy = False
                self._turn.notify_all()
        return answer.result()

    def _next_batch(self, key: Hashable, answer: Future[R]) -> list[tuple[Hashable, T, Future[R]]]:
        """Wait for the turn, unless another caller gives `answer` first."""
        with self._turn:
            self._turn.wait_for(lambda: answer.done() or not self._busy)
            if answer.done():
                return []
            self._busy = True
            alike = [entry for entry in self._queue if entry[0] == key]
            # Powers of two keep the shapes few, for kernel caches and CUDA graphs.
            batch = alike[: 1 << min(len(alike), self._most).bit_length() - 1]
            served = {future for _, _, future in batch}
            self._queue = [entry for entry in self._queue if entry[2] not in served]
            return batch
