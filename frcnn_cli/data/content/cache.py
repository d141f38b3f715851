"""Results kept on disk. Whatever goes wrong with the files costs only time."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.files import cache_folder, replacing

MOST_FILES = 256


class RowCache:
    """Rows by 64-bit key. Each `store` writes one file that never changes, so none needs a lock."""

    def __init__(self, name: str, dtype: np.dtype) -> None:
        self.folder, self.dtype = cache_folder() / name, dtype

    def lookup(self, keys: NDArray[np.uint64]) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
        """A row for each key, and whether it was found. The other rows are zero."""
        rows, found = np.zeros(len(keys), self.dtype), np.zeros(len(keys), bool)
        wanted = np.argsort(keys)
        for file in _last_used_first(self.folder):
            if not len(wanted):
                break
            with suppress(Exception), _opened(file) as archive:
                stored = archive["keys"]
                places = np.searchsorted(stored, keys[wanted]).clip(max=len(stored) - 1)
                hit = stored[places] == keys[wanted]
                if hit.any():
                    whole = f"V{self.dtype.itemsize}"  # Far quicker to copy than field by field.
                    rows.view(whole)[wanted[hit]] = archive["rows"].view(whole)[places[hit]]
                    found[wanted[hit]] = True
                    wanted = wanted[~hit]
                    _mark_used(file)
        return rows, found

    def store(self, keys: NDArray[np.uint64], rows: NDArray[np.void]) -> None:
        if len(order := np.argsort(keys)):
            _save(self.folder / f"{os.urandom(8).hex()}.npz", keys=keys[order], rows=rows[order])


def remembered(
    name: str, inputs: Iterable[NDArray], compute: Callable[[], NDArray[np.int64]]
) -> NDArray[np.int64]:
    """What `compute` gave when it last met these inputs, or else what it gives now."""
    digest, folder = hashlib.sha256(), cache_folder() / name
    for array in inputs:
        digest.update(repr(array.shape).encode() + array.tobytes())
    path = folder / f"{digest.hexdigest()[:32]}.npz"
    with suppress(Exception), _opened(path) as archive:
        result = archive["result"]
        _mark_used(path)
        return result
    result = compute()
    _save(path, result=result)
    return result


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, NDArray]]:
    """Damage surfaces as errors of many kinds; the archive's checksums catch the rest."""
    with path.open("rb") as file, np.load(file) as archive:
        yield archive


def _mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def _save(path: Path, **arrays: Any) -> None:
    with suppress(OSError):
        with replacing(path, durable=False) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
        for stale in _last_used_first(path.parent)[MOST_FILES:]:
            stale.unlink(missing_ok=True)


def _last_used_first(folder: Path) -> list[Path]:
    used = {}
    with suppress(OSError):
        for file in folder.iterdir():
            with suppress(OSError):
                used[file] = file.stat().st_mtime_ns
    return sorted(used, key=used.__getitem__, reverse=True)
