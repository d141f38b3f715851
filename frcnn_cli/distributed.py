"""Several processes on one job: started here for `--devices N`, or by `torchrun`."""

import heapq
import os
import pickle
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from frcnn_cli.devices import resolve_device
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import write_file
from frcnn_cli.machine import reuse_freed_memory

T = TypeVar("T")

PATIENCE = timedelta(days=14)
"""How long a process waits for the others. torch's 10 or 30 minutes would not outlast a download,
and whatever started the processes ends them all if one dies."""
MERGE_STEP = 16
"""The values that each process sends in one exchange of `merge`."""


@dataclass(frozen=True)
class ProcessGroup:
    """A process's place in its group. Alone, it needs no torch and exchanges return at once."""

    device: str
    rank: int = 0
    size: int = 1
    gloo: Any = None
    """A gloo group: small exchanges on it never wait for a GPU."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, value, self.gloo)
        return values

    def on_main(self, work: Callable[[], T]) -> T:
        """Run `work` on the main process alone. Everyone gets its result, or its error."""
        outcome: Any = None
        if self.is_main:
            try:
                outcome = work()
            except (FrcnnError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def main_first(self, work: Callable[[], T]) -> T:
        """Run `work` in every process, but only once the main one has filled the caches."""
        own: list[T] = []
        self.on_main(lambda: own.append(work()))
        return own[0] if own else work()

    def merge(self, numbered: Iterable[tuple[int, T]]) -> Iterator[T]:
        """Every process's values as they come, by their numbers, which rise within each process.

        Only the main process gets them, but all must iterate.
        """
        own = iter(numbered)
        queues: list[deque[tuple[int, T]]] = [deque() for _ in range(self.size)]
        ended = [False] * self.size

        def exchange() -> None:
            for rank, sent in enumerate(self.gather(list(islice(own, MERGE_STEP)))):
                ended[rank] = not sent
                if self.is_main:
                    queues[rank].extend(sent)

        def sent_by(rank: int) -> Iterator[tuple[int, T]]:
            while queues[rank] or not ended[rank]:
                if queues[rank]:
                    yield queues[rank].popleft()
                else:
                    exchange()

        streams = [own] if self.size == 1 else map(sent_by, range(self.size))
        return (value for _, value in heapq.merge(*streams, key=itemgetter(0)))


def run_distributed(job: Callable[[ProcessGroup], T], device: str, processes: int) -> T | None:
    """Run `job` in each process, and give the main one's result. `torchrun`'s others get None."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "LOCAL_RANK" in os.environ:
        kind = _shared_kind(device, [int(os.environ["LOCAL_RANK"])])
        with _joined(kind, "env://") as group:
            result = job(group)
        return result if group.is_main else None
    if processes == 1:
        return job(ProcessGroup(device))
    if ":" in device:
        raise UsageError("With --devices, choose GPUs by CUDA_VISIBLE_DEVICES, not by cuda:N.")
    kind = _shared_kind(device, range(processes))

    from torch import multiprocessing

    with tempfile.TemporaryDirectory() as folder:
        failure = None
        try:
            arguments = job, kind, processes, Path(folder)
            _wait_for(multiprocessing.spawn(_run_process, arguments, processes, join=False))
        except (
            multiprocessing.ProcessExitedException,
            multiprocessing.ProcessRaisedException,
        ) as e:
            failure = e
        outcomes = [pickle.loads(path.read_bytes()) for path in Path(folder).glob("*.outcome")]
    for outcome in (*outcomes, failure):
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes[0]


def _wait_for(started: Any) -> None:
    """Passes an interruption on, or the processes would go on with the job."""
    try:
        while not started.join():
            pass
    except KeyboardInterrupt:
        started.processes[0].join(1)  # A terminal's Ctrl-C has reached them already.
        for process in started.processes:
            if process.is_alive():
                os.kill(process.pid, signal.SIGINT)
        raise


def _shared_kind(device: str, local_ranks: Iterable[int]) -> str:
    """`cuda` or `cpu`, once it is sure that each of these processes has a device of that kind."""
    if device == "mps":
        raise UsageError("Several processes cannot share mps. Use one, or --device cpu.")
    if not resolve_device(device).startswith("cuda"):
        return "cpu"
    for rank in local_ranks:
        resolve_device(f"cuda:{rank}")
    return "cuda"


def _run_process(
    rank: int, job: Callable[[ProcessGroup], Any], kind: str, size: int, folder: Path
) -> None:
    reuse_freed_memory()
    # A script's background job starts with SIGINT ignored, and that is how it is told to stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
    os.environ.update({name: str(value) for name, value in place.items()})
    if sys.platform == "linux":  # One machine's processes need no port open to the network.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    with _joined(kind, (folder / "meeting").as_uri()) as group:
        try:
            outcome = job(group)
        except (FrcnnError, OSError) as error:
            outcome = error
        if group.is_main or isinstance(outcome, Exception):
            write_file(folder / f"{rank}.outcome", pickle.dumps(outcome), durable=False)
        if isinstance(outcome, Exception):
            os._exit(1)  # At once: the others may be waiting in an exchange.


@contextmanager
def _joined(kind: str, meeting: str) -> Iterator[ProcessGroup]:
    import torch

    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = f"cuda:{os.environ['LOCAL_RANK']}" if kind == "cuda" else "cpu"
    if kind == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if kind == "cuda" else "gloo"
    torch.distributed.init_process_group(
        backend, meeting, timeout=PATIENCE, rank=rank, world_size=size
    )
    gloo = torch.distributed.new_group(backend="gloo", timeout=PATIENCE)
    yield ProcessGroup(device, rank, size, gloo)
    torch.distributed.destroy_process_group()
