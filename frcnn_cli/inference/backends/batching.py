"""Joining what several threads ask for into batches, which one thread serves."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

from frcnn_cli.console import warn
from frcnn_cli.errors import is_out_of_memory

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """`thread` serves the oldest request, with those of its key that have queued since.

    So a lone caller never waits, and batches grow just when the device is the bottleneck. A batch
    that runs out of memory halves `most`, and is served again.
    """

    def __init__(self, serve: Callable[[list[T]], Sequence[R]], most: int, thread: Executor):
        self._serve, self.most, self._thread = serve, most, thread
        self._queue: dict[Future[R], tuple[Hashable, T]] = {}
        self._lock = threading.Lock()

    def __call__(self, key: Hashable, item: T) -> R:
        answer: Future[R] = Future()
        with self._lock:
            self._queue[answer] = key, item
        self._thread.submit(self._serve_until, answer)
        return answer.result()

    def _serve_until(self, answer: Future[R]) -> None:
        while not answer.done():
            batch = self._next_batch()
            try:
                results = list(zip(batch, self._serve(list(batch.values())), strict=True))
            except BaseException as error:
                if is_out_of_memory(error) and len(batch) > 1:
                    self.most = len(batch) // 2
                    warn(f"Out of memory: going on in batches of {self.most}.")
                    continue
                for future in batch:
                    future.set_exception(error)
            else:
                for future, result in results:
                    future.set_result(result)
            with self._lock:
                for future in batch:
                    del self._queue[future]

    def _next_batch(self) -> dict[Future[R], T]:
        with self._lock:
            oldest, _ = next(iter(self._queue.values()))
            alike = [(future, item) for future, (key, item) in self._queue.items() if key == oldest]
        # Powers of two keep the shapes few, for kernel caches and CUDA graphs.
        return dict(alike[: 1 << min(len(alike), self.most).bit_length() - 1])
