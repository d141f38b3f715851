"""One walk over a dataset's folders.

Files are handled as strings: at a hundred thousand files, `Path` objects take seconds.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from frcnn_cli.data.folder_names import Folders, folder_splits
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.media.marks import is_labels_folder
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import RUNS

LABEL_SUFFIXES = frozenset(
    {".xml", ".json", ".txt", ".csv", ".tsv", ".yaml", ".yml", ".names", ".labels"}
)
OUR_OUTPUT = "written by frcnn"
_TOOL_FOLDERS = (".git", ".hg", ".svn", ".dvc", ".venv", ".cache")
_OUR_RUN = re.compile(r"(check|detect|eval|export|selective-search|train)-\d+")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(root: Path, skip: Callable[[str], bool]) -> Iterator[tuple[str, list[str]]]:
    visited = {os.path.realpath(RUNS)} - {os.path.realpath(root)}

    def refuse(error: OSError) -> None:
        raise FrcnnError(f"{error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(root, followlinks=True, onerror=refuse):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        # Hidden folders come last, so that a link from a visible one gets the visit.
        folders[:] = sorted((f for f in folders if not skip(f)), key=lambda f: (_is_hidden(f), f))
        yield folder, sorted(names)


def walk_files(root: Path) -> Iterator[Path]:
    """Every file below `root` in name order, apart from hidden ones and our own `./runs`."""
    for folder, names in _walk(root, _is_hidden):
        yield from (Path(folder, name) for name in names if not _is_hidden(name))


def split_name(path: str) -> tuple[str, str]:
    """A file's stem, and its suffix in lower case."""
    stem, dot, suffix = path[path.rfind(os.sep) + 1 :].rpartition(".")
    return (stem, f".{suffix.lower()}") if dot else (suffix, "")


def folder_of(path: str) -> str:
    return path[: path.rfind(os.sep)]


def _reason_to_pass_over(folders: Folders) -> str | None:
    if any(map(_is_hidden, folders)):
        return "hidden"
    in_run = any(a == RUNS.name and _OUR_RUN.fullmatch(b) for a, b in pairwise(folders))
    return OUR_OUTPUT if in_run or any(map(is_labels_folder, folders)) else None


class Tree:
    """The image and label files under `root`, and the images under `image_root`.

    Unless `both` is set, images that lie outside a given `image_root` are passed over.
    """

    def __init__(self, root: Path, image_root: Path | None = None, both: bool = False) -> None:
        self.root, self.image_root = root, image_root
        self.images: list[str] = []
        self.passed_over: dict[str, str] = {}
        """The files that no reader is shown, each with the reason."""
        self._labels: dict[str, list[str]] = defaultdict(list)
        self._folders: dict[str, Folders] = {}
        self._splits: dict[Folders, str | None] = {}
        self._known: set[str] = set()
        self._by_real_path: dict[str, str] = {}
        self.has_own_images = both or image_root is None
        if image_root:
            self.add(image_root, labels=image_root.is_relative_to(root))
        self.add(root, images=self.has_own_images)

    def add(
        self, root: Path, base: Path | None = None, images: bool = True, labels: bool = True
    ) -> None:
        """Take in the files below `root`, with their folders counted from `base`."""
        for folder, names in _walk(root, _TOOL_FOLDERS.__contains__):
            inner = Path(folder).relative_to(root).parts
            self._folders.setdefault(folder, Path(folder).relative_to(base or root).parts)
            self._by_real_path.setdefault(os.path.realpath(folder), folder)
            folder_reason = _reason_to_pass_over(inner)
            for name in names:
                path, suffix = f"{folder}{os.sep}{name}", split_name(name)[1]
                is_image = suffix in SUFFIXES
                if path in self._known or not (is_image or (labels and suffix in LABEL_SUFFIXES)):
                    continue
                self._known.add(path)
                if reason := "hidden" if _is_hidden(name) else folder_reason:
                    self.passed_over[path] = reason
                elif is_image and not images:
                    self.passed_over[path] = "images outside --images"
                else:
                    (self.images if is_image else self._labels[suffix]).append(path)
        self._splits = folder_splits(self._folders.values())

    @cached_property
    def image_stems(self) -> set[str]:
        return {split_name(path)[0] for path in self.images}

    def as_walked(self, folder: str | Path) -> str:
        """The walk enters a folder once, whatever links lead there: this is its name in it."""
        folder = os.path.normpath(folder)
        if folder in self._folders or not os.path.isdir(folder):
            return folder
        return self._by_real_path.get(os.path.realpath(folder), folder)

    def files(self, *suffixes: str) -> list[str]:
        return [path for suffix in suffixes for path in self._labels[suffix]]

    def folders(self, path: str) -> Folders:
        """The folders between a file and its root; none for a file from elsewhere."""
        return self._folders.get(folder_of(path), ())

    def split_of(self, path: str) -> str | None:
        """The split that a file's folders are named after."""
        return self._splits.get(self.folders(path))

    def ids(self, paths: list[str]) -> list[str]:
        """Stems where those are unique, else the paths below the root."""
        stems = [split_name(path)[0] for path in paths]
        if len(set(stems)) == len(stems):
            return stems
        return [os.path.relpath(path, self.root).replace(os.sep, "/") for path in paths]
