"""What this process may use of the machine."""

import ctypes
import math
import os
import platform
import shutil
from importlib import import_module
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_SHARED_MEMORY = Path("/dev/shm")
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
LARGE_BLOCK_BYTES = 8 * 2**20

_owns_allocator = False


def _local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def process_cores() -> int:
    """This process's share of the cores that affinity and a container's quota allow."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if _CPU_QUOTA.exists():
        quota, period = _CPU_QUOTA.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores // _local_processes())


def usable_cores() -> int:
    """The threads to compute on: as `process_cores`, or fewer if `OMP_NUM_THREADS` says so."""
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(process_cores(), int(threads))) if threads.isdigit() else process_cores()


def has_native_bfloat16() -> bool:
    """Whether the processor multiplies in bfloat16, and `ONEDNN_MAX_CPU_ISA` allows that."""
    features = getattr(import_module("numpy._core._multiarray_umath"), "__cpu_features__", {})
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    is_allowed = limit in ("ALL", "DEFAULT") or any(
        name in limit for name in ("BF16", "FP16", "AMX", "AVX10")
    )
    return bool(features.get("AVX512BF16")) and is_allowed


def shared_memory_room() -> float:
    """This process's share of the free shared memory, in bytes. Only Linux sets it a limit."""
    if not _SHARED_MEMORY.is_dir():
        return math.inf
    return shutil.disk_usage(_SHARED_MEMORY).free / _local_processes()


def reuse_freed_memory() -> None:
    """Keep glibc from unmapping each freed feature map, only to fault the next one in anew.

    This affects the whole process, so only the CLI calls it.
    """
    global _owns_allocator
    if platform.libc_ver()[0] == "glibc":
        _owns_allocator, libc = True, ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_MMAP_MAX, 0)


def map_large_blocks(enabled: bool) -> None:
    """Exempt blocks from `reuse_freed_memory` if they are large enough to fragment the heap.

    Only where huge pages make faulting them in cheap, which torch must hear of before it allocates.
    """
    if _owns_allocator and _HUGE_PAGES.exists() and "[never]" not in _HUGE_PAGES.read_text():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
        libc.mallopt(_MMAP_MAX, 2**16 if enabled else 0)


def release_freed_memory() -> None:
    """Hand back the holes that loading a model leaves, which are too small for its feature maps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
