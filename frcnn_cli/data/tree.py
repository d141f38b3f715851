"""One walk over a dataset's folder, and what its file and folder names reveal."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.images import SUFFIXES
from frcnn_cli.data.labels import RawLabels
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
    return _SPLIT_WORDS.get(word.lower())


def walk_files(root: Path, skip: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Every file below `root` in name order, apart from hidden ones and our own `./runs`."""
    visited = {os.path.realpath(RUNS)} - {os.path.realpath(root)}

    def refuse(error: OSError) -> None:
        raise FrcnnError(f"{error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(root, followlinks=True, onerror=refuse):
        here, real = Path(folder), os.path.realpath(folder)
        if real in visited or (here != root and skip(here)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "__MACOSX")
        yield from (here / name for name in sorted(names) if not name.startswith("."))


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        for path in walk_files(root):
            self._by_suffix[path.suffix.lower()].append(path)

    def files(self, suffix: str) -> list[Path]:
        return self._by_suffix[suffix]

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for suffix in sorted(SUFFIXES):
            for path in self.files(suffix):
                # A devkit's masks share their photos' names.
                if not path.parent.name.startswith("Segmentation"):
                    images[class_key(path.stem)].append(path)
        return images

    def split_of(self, path: Path) -> str | None:
        """The split that the nearest folder in `path` is named after."""
        return self.split_in(*reversed(path.relative_to(self.root).parent.parts))

    @staticmethod
    def split_in(*names: str) -> str | None:
        words = (word for name in names for word in re.findall("[A-Za-z]+", name))
        return next(filter(None, map(split_named, words)), None)

    def find_image(self, name: Path, label_file: Path, split: str | None) -> Path | None:
        """The image with `name`'s stem that fits best: by name, by split, then by nearness."""
        candidates = self._images_by_stem.get(class_key(name.stem), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def fit(image: Path) -> tuple[bool, int, int, bool]:
            folders = zip(image.parent.parts[::-1], name.parent.parts[::-1], strict=False)
            return (
                self.split_of(image) in (split, None),
                sum(ours == named for ours, named in folders),
                len(set(image.parent.parts) & set(label_file.parent.parts)),
                image.name == name.name,
            )

        best, second = sorted(candidates, key=fit, reverse=True)[:2]
        if fit(best) == fit(second):
            raise FrcnnError(f"{label_file}: cannot tell whether it labels {best} or {second}")
        return best
