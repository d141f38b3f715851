"""Overlapping the work on several images."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

SORTED_AT_ONCE = 128


def ordered_map(
    work: Callable[[T], R], items: Iterable[T], workers: int
) -> Generator[R, None, None]:
    """Like `map`, on threads. It reads only a little ahead, so memory stays flat."""
    if workers == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def sorted_map(
    work: Callable[[T], R], items: Iterable[T], workers: int, key: Callable[[T], float] | None
) -> Iterator[R]:
    """`ordered_map`'s results in its order, but each stretch of items is worked on by `key`."""
    if key is None:
        yield from ordered_map(work, items, workers)
        return

    def schedule() -> Iterator[tuple[int, T]]:
        numbered = enumerate(items)
        while stretch := list(islice(numbered, SORTED_AT_ONCE)):
            yield from sorted(stretch, key=lambda each: key(each[1]))

    early: dict[int, R] = {}
    due = 0
    with closing(ordered_map(lambda e: (e[0], work(e[1])), schedule(), workers)) as results:
        for number, result in results:
            early[number] = result
            while due in early:
                yield early.pop(due)
                due += 1
