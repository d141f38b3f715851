"""The process-wide settings of torch that training changes, and puts back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def borrowed_torch_state(device: torch.device) -> Iterator[None]:
    """Flush denormal numbers within the block; afterwards restore that and the random state."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)  # Decayed weights would otherwise slow the CPU many times over.
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_flush_denormal(was_flushing)


def seed_weights(seed: int) -> None:
    """Seed the initial weights, which are always drawn on the CPU."""
    torch.default_generator.manual_seed(seed)


def seed_step(seed: int, step: int, rank: int, device: torch.device) -> None:
    """Seed one step's dropout, so that a resumed run draws what an unbroken one does."""
    # Hashed together, since the CPU's generator reads only the low 32 bits of a seed.
    mixed = int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0])
    torch.default_generator.manual_seed(mixed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(mixed)
