"""One walk over a dataset's folder, and what its file and folder names reveal.

Images are handled as strings: at a hundred thousand files, `Path` objects take seconds.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.labels import RawLabels
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import RUNS

WHOLE = "all"
"""The one split of a dataset that has none."""

Splits = dict[str, Callable[[], RawLabels]]

_SPLIT_WORDS = {
    "trainval": "trainval",
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def split_named(word: str) -> str | None:
    return _SPLIT_WORDS.get(word.strip().lower())


def split_in(*names: str) -> str | None:
    """The split that the first of `names` to hold such a word is named after."""
    words = (word for name in names for word in re.findall("[A-Za-z]+", name))
    return next(filter(None, map(split_named, words)), None)


def _walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    visited = {os.path.realpath(RUNS)} - {os.path.realpath(root)}

    def refuse(error: OSError) -> None:
        raise FrcnnError(f"{error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(root, followlinks=True, onerror=refuse):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "__MACOSX")
        yield folder, sorted(name for name in names if not name.startswith("."))


def walk_files(root: Path) -> Iterator[Path]:
    """Every file below `root` in name order, apart from hidden ones and our own `./runs`."""
    return (Path(folder, name) for folder, names in _walk(root) for name in names)


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        self._images_by_stem: dict[str, list[str]] = defaultdict(list)
        self._splits: dict[str, str | None] = {}
        for folder, names in _walk(root):
            # A devkit's masks share their photos' names.
            masks = os.path.basename(folder) in ("SegmentationClass", "SegmentationObject")
            for name in () if masks else names:
                stem, _, suffix = name.rpartition(".")
                path, suffix = f"{folder}{os.sep}{name}", f".{suffix.lower()}"
                self._by_suffix[suffix].append(path)
                if suffix in SUFFIXES:
                    self._images_by_stem[class_key(stem)].append(path)

    def files(self, *suffixes: str) -> list[Path]:
        return [Path(path) for suffix in suffixes for path in self._by_suffix[suffix]]

    @cached_property
    def images(self) -> list[Path]:
        return sorted(self.files(*SUFFIXES), key=attrgetter("parts"))

    def split_of(self, path: Path) -> str | None:
        """The split that the nearest folder in `path` is named after."""
        if (folder := os.path.dirname(path)) not in self._splits:
            self._splits[folder] = split_in(*reversed(Path(folder).relative_to(self.root).parts))
        return self._splits[folder]

    def find_image(self, name: str, label_file: Path, split: str | None) -> str:
        """The image with `name`'s stem that fits best: by split, folders, nearness, then suffix.

        With no such image, the place where it ought to be.
        """
        name = name.strip().replace("\\", "/")
        last = name.rpartition("/")[2]
        stem, _, suffix = last.rpartition(".")
        candidates = self._images_by_stem.get(
            class_key(stem if f".{suffix.lower()}" in SUFFIXES else last), []
        )
        if len(candidates) == 1:
            return candidates[0]
        if not candidates:
            return os.path.normpath(os.path.join(os.path.dirname(label_file), name))

        def fit(candidate: str) -> tuple[bool, int, int, bool]:
            image = Path(candidate)
            folders = zip(image.parent.parts[::-1], name.split("/")[-2::-1], strict=False)
            return (
                self.split_of(image) in (split, None),
                sum(ours == named for ours, named in folders),
                2 * len(set(image.parent.parts) & set(label_file.parent.parts))
                + (image.parent == label_file.parent),
                image.name == last,
            )

        best, second = sorted(candidates, key=fit, reverse=True)[:2]
        if fit(best) == fit(second):
            raise FrcnnError(f"{label_file}: cannot tell whether it labels {best} or {second}")
        return best

    def image_ids(self, paths: list[Path]) -> list[str]:
        """Stems where those are unique, else the paths below the root."""
        stems = [path.stem for path in paths]
        if len(set(stems)) == len(stems):
            return stems
        return [Path(os.path.relpath(path, self.root)).as_posix() for path in paths]
