"""Keeping numba's parallel loops to torch's share of the cores."""

import numba
import torch


def share_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # The two share one OpenMP pool, which numba widens to every core as it starts.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
