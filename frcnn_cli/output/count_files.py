"""`counts.csv` and `crossings.csv`, written a row at a time, and never over other results."""

import csv
import filecmp
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from frcnn_cli.console import printable
from frcnn_cli.data.text import FORMULA_STARTS


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "'" * value.startswith(FORMULA_STARTS) + printable(value)


class RowFile:
    """`STEM.csv`, whose first column names the input. It gets its name when it is `settled`.

    A `live` one has its name from the start, and each row is on disk at once.
    """

    def __init__(self, folder: Path, stem: str, headings: Sequence[str], live: bool) -> None:
        self._folder, self._stem, self._live = folder, stem, live
        self._headings = [_cell(each) for each in headings]
        self._scratch = folder / f".{os.urandom(8).hex()}.partial"
        self.path = (
            next(itertools.filterfalse(os.path.lexists, self._names())) if live else self._scratch
        )
        self._file = self.path.open("x", 1 if live else -1, "utf-8", newline="")
        self._rows = csv.writer(self._file, lineterminator="\n")
        self._rows.writerow(self._headings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._scratch.unlink(missing_ok=True)

    def add(self, *cells: object) -> None:
        self._rows.writerow(map(_cell, cells))

    def settle(self, redone: Collection[str]) -> Path:
        """It replaces an earlier table only if that holds nothing but the inputs in `redone`."""
        self._file.close()
        if not self._live:
            inputs = set(map(_cell, redone))
            self.path = next(path for path in self._names() if self._may_take(path, inputs))
            self._scratch.replace(self.path)
        return self.path

    def _names(self) -> Iterator[Path]:
        yield self._folder / f"{self._stem}.csv"
        yield from (self._folder / f"{self._stem}-{n}.csv" for n in itertools.count(2))

    def _may_take(self, path: Path, inputs: Collection[object]) -> bool:
        if not os.path.lexists(path):
            return True
        with (
            suppress(OSError, ValueError, csv.Error),
            path.open(encoding="utf-8", newline="") as file,
        ):
            rows = csv.reader(file)
            is_redone = next(rows, None) == self._headings and all(
                row and row[0] in inputs for row in rows
            )
            return is_redone or filecmp.cmp(path, self._scratch, shallow=False)
        return False
