"""Building batches ahead of the optimiser, in loader processes where cores allow."""

import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Generator
from functools import partial
from typing import Any

import torch

from frcnn_cli.errors import FrcnnError
from frcnn_cli.machine import process_cores, shared_memory_room, usable_cores
from frcnn_cli.training.batches import Batches, Draft
from frcnn_cli.training.collate import Batch

MOST_WORKERS = 12
BATCHES_AHEAD = 2
"""How many batches each loader process builds before they are asked for."""


def default_workers(device: torch.device) -> int:
    # On the CPU, a loader process pays only where it does not take a core from the model.
    return min(MOST_WORKERS, usable_cores() // 6 if device.type == "cpu" else process_cores() - 1)


def load_batches(
    batches: Batches, first: int, device: torch.device, workers: int | None = None
) -> Generator[Batch, None, None]:
    """The batch of each step from `first` on, without end. `workers` changes none of them."""
    workers = default_workers(device) if workers is None else workers
    for draft in torch.utils.data.DataLoader(
        _Drafts(batches),
        batch_size=None,
        sampler=range(first, sys.maxsize),
        num_workers=workers,
        collate_fn=partial(_for_sending, workers),
        worker_init_fn=_end_with_parent,
        prefetch_factor=BATCHES_AHEAD if workers else None,
        pin_memory=device.type == "cuda",
    ):
        if isinstance(draft, Exception):
            raise draft
        yield batches.finish(draft)


def _end_with_parent(_: int) -> None:
    """If the run is killed, a loader process would wait for ever to write to a full pipe."""
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Drafts(torch.utils.data.Dataset[Draft | FrcnnError]):
    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __getitem__(self, step: int) -> Draft | FrcnnError:
        try:
            return self._batches.draft(step)
        except FrcnnError as error:
            return error  # Raised in a loader process, it would come back with a traceback.


class _Piped:
    """Arrives as `draft` itself, its tensors copied through the pipe and not shared."""

    def __init__(self, draft: Draft) -> None:
        self._pickled = pickle.dumps(draft)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._pickled,)


def _for_sending(workers: int, draft: Any) -> Any:
    """Shared memory is quicker, but overrunning it kills the run, and Docker gives only 64 MB."""
    if not workers or isinstance(draft, Exception):
        return draft
    parts = (*draft.batch, *draft.batch.targets.extras.values())
    size = sum(part.nbytes for part in parts if isinstance(part, torch.Tensor))
    # Every worker may be about to send all its batches; twice that, since their sizes vary.
    return draft if 2 * workers * BATCHES_AHEAD * size <= shared_memory_room() else _Piped(draft)
