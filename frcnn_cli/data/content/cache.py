"""Rows kept on disk by 64-bit key. Whatever goes wrong with the files costs only time."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.files import cache_folder, replacing

MOST_FILES = 256


class RowCache:
    """Each `store` writes one file that never changes, so processes need no lock."""

    def __init__(self, name: str, dtype: np.dtype) -> None:
        self.folder, self.dtype = cache_folder() / name, dtype

    def lookup(self, keys: NDArray[np.uint64]) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
        """A row for each key, and whether it was found. The other rows are zero."""
        rows, found = np.zeros(len(keys), self.dtype), np.zeros(len(keys), bool)
        wanted = np.argsort(keys)
        for file in self._last_used_first():
            if not len(wanted):
                break
            # Damage surfaces as errors of many kinds; the archive's checksums catch the rest.
            with suppress(Exception), file.open("rb") as opened, np.load(opened) as archive:
                stored = archive["keys"]
                places = np.searchsorted(stored, keys[wanted]).clip(max=len(stored) - 1)
                hit = stored[places] == keys[wanted]
                if hit.any():
                    whole = f"V{self.dtype.itemsize}"  # Far quicker to copy than field by field.
                    rows.view(whole)[wanted[hit]] = archive["rows"].view(whole)[places[hit]]
                    found[wanted[hit]] = True
                    wanted = wanted[~hit]
                    os.utime(file)
        return rows, found

    def store(self, keys: NDArray[np.uint64], rows: NDArray[np.void]) -> None:
        if not len(keys):
            return
        order = np.argsort(keys)
        with suppress(OSError):
            path = self.folder / f"{os.urandom(8).hex()}.npz"
            with replacing(path, durable=False) as scratch, scratch.open("wb") as file:
                np.savez(file, keys=keys[order], rows=rows[order])
            for stale in self._last_used_first()[MOST_FILES:]:
                stale.unlink(missing_ok=True)

    def _last_used_first(self) -> list[Path]:
        used = {}
        with suppress(OSError):
            for file in self.folder.iterdir():
                with suppress(OSError):
                    used[file] = file.stat().st_mtime_ns
        return sorted(used, key=used.__getitem__, reverse=True)
