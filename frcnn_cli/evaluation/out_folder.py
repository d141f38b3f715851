"""The folder that `eval` writes to, where it replaces nothing but its own earlier output."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from frcnn_cli.data.media.marks import file_start, is_our_picture

MARK = "written-by-frcnn-eval"
"""Stands near the start of each text file that we write, to tell it from the user's."""

FilePath = str | os.PathLike[str]


def is_among(path: Path, inputs: Iterable[FilePath]) -> bool:
    """Whether `path` is one of `inputs` or lies in one that is a folder, by whatever link."""
    if not path.exists():
        return False
    holders = [each.stat() for each in (path, *path.resolve().parents)]
    found = (os.stat(each) for each in inputs if os.path.exists(each))
    return any(os.path.samestat(holder, each) for each in found for holder in holders)


class OutFolder:
    def __init__(self, folder: Path, inputs: Iterable[FilePath]) -> None:
        self.folder, self.inputs = folder, list(inputs)

    def place(self, name: str) -> Path:
        """`name`, or `name` with a number if an input or a file of the user's has it."""
        stem, suffix = os.path.splitext(name)
        names = itertools.chain([name], (f"{stem}-{n}{suffix}" for n in itertools.count(2)))
        return next(filter(self._is_free, (self.folder / each for each in names)))

    def _is_free(self, path: Path) -> bool:
        if not path.is_file():
            return not os.path.lexists(path)
        is_ours = (
            is_our_picture(path) if path.suffix == ".png" else MARK.encode() in file_start(path)
        )
        return is_ours and not is_among(path, self.inputs)
