"""Building batches ahead of the optimiser, in loader processes where cores allow."""

import sys
from collections.abc import Generator

import torch

from frcnn_cli.errors import FrcnnError
from frcnn_cli.machine import process_cores, usable_cores
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.collate import Batch

MOST_WORKERS = 12


def load_batches(
    batches: Batches, first: int, device: torch.device
) -> Generator[Batch, None, None]:
    """The batch of each step from `first` on, without end."""
    cuda = device.type == "cuda"
    # On the CPU, a loader process pays only where it does not take a core from the model.
    workers = min(MOST_WORKERS, process_cores() - 1 if cuda else usable_cores() // 6)
    steps = range(first, sys.maxsize)
    for batch in torch.utils.data.DataLoader(
        batches, batch_size=None, sampler=steps, num_workers=workers, pin_memory=cuda
    ):
        if isinstance(batch, FrcnnError):
            raise batch
        yield batch
