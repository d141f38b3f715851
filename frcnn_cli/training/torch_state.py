"""The process-wide settings of torch that training changes, and puts back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch


@contextmanager
def borrowed_torch_state(device: torch.device) -> Iterator[None]:
    """Flush denormal numbers and make `device` current; then restore both, and the random state.

    torch asks the current GPU whether it has bfloat16, and pins memory through it.
    """
    gpus = [] if device.type == "cpu" else [device]
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)  # Decayed weights would otherwise slow the CPU many times over.
    try:
        with (
            torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
            torch.random.fork_rng(gpus, device_type=device.type),
        ):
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
    elif device.type == "mps":
        torch.mps.manual_seed(mixed)
