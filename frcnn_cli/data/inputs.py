"""From the files, folders and patterns that a user typed to a list of images."""

import glob
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import RUNS


def find_files(
    sources: Sequence[str],
    suffixes: Collection[str] = SUFFIXES,
    is_result: Callable[[Path], bool] = lambda _: False,
) -> tuple[list[Path], list[str]]:
    """The images, each once, and a complaint for each source that gave none.

    A file named outright is always taken. Folders and patterns pass over earlier results.
    """
    images: dict[str, Path] = {}
    complaints = []
    for source in sources:
        path, found = Path(os.path.expanduser(source)), []
        try:
            if path.is_file():
                found = [path]
            else:
                files = (each for each in _expand(path) if each.suffix.lower() in suffixes)
                found = [each for each in files if each.is_file() and not is_result(each)]
            if not found:
                cause = "holds no images" if path.is_dir() else "no such file, folder or match"
                complaints.append(f"{source}: {cause}")
        except (FrcnnError, OSError) as error:
            complaints.append(str(error))
        for image in found:
            images.setdefault(os.path.abspath(image), image)
    return list(images.values()), complaints


def _expand(source: Path) -> Iterator[Path]:
    if source.exists():  # First, since a real name may hold brackets.
        yield from walk_files(source) if source.is_dir() else ()
        return
    # So may the folder that a pattern starts in.
    start = next(parent for parent in source.parents if parent.is_dir())
    runs = RUNS.resolve()
    for name in sorted(glob.glob(str(source.relative_to(start)), root_dir=start, recursive=True)):
        match = start / name
        if start.resolve().is_relative_to(runs) or not match.resolve().is_relative_to(runs):
            yield from walk_files(match) if match.is_dir() else [match]
