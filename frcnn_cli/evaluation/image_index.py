"""Looking up a dataset's images by id, by path and by content."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from frcnn_cli.console import track
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.folder_names import are_rivals

K = TypeVar("K", bound=Hashable)
Tail = tuple[str, ...]
"""A path backwards, in one case: the file's stem, its folder, that folder's folder and so on."""


class Namesakes(NamedTuple):
    images: Sequence[int]
    shared_folders: int = 0
    """How many folders, counted up from the file, their paths share with the stated one."""


def digest_if_present(path: str) -> str | None:
    return content_digest(path) if os.path.isfile(path) else None


def is_number(text: str) -> bool:
    """Whether `text` is an integer as JSON writes one."""
    return bool(re.fullmatch(r"0|[1-9][0-9]{0,17}", text))


def tail_of(path: str) -> Tail:
    *folders, name = path.replace("\\", "/").casefold().split("/")
    named = [folder for folder in folders if folder not in ("", ".", "..")]
    return (os.path.splitext(name)[0], *reversed(named))


def _grouped(pairs: Iterable[tuple[K, int]]) -> dict[K, list[int]]:
    groups = defaultdict(list)
    for key, image in pairs:
        groups[key].append(image)
    return dict(groups)


def _places(keys: Iterable[K]) -> dict[K, list[int]]:
    return _grouped((key, image) for image, key in enumerate(keys))


class ImageIndex:
    """The images of `datasets`, numbered in order, each table built when it is first needed.

    `roots` are the folders that the labels' own paths start from. What lies above them may have
    been moved or renamed since the results were saved.
    """

    def __init__(self, *datasets: Dataset, roots: Sequence[Path] = ()) -> None:
        sizes = {  # An image that stands in two of the datasets counts once.
            (id, path): tuple(size)
            for each in datasets
            for id, path, size in zip(
                each.ids.tolist(), each.paths.tolist(), each.sizes.tolist(), strict=True
            )
        }
        self.ids: list[str] = [id for id, _ in sizes]
        self.paths: list[str] = [path for _, path in sizes]
        self.sizes = list(sizes.values())
        self._given_roots = roots
        self._digests: dict[int, str | None] = {}
        self._branches: dict[Tail, dict[Tail, list[int]]] = {}

    def digest(self, image: int) -> str | None:
        if image not in self._digests:
            self._digests[image] = digest_if_present(self.paths[image])
        return self._digests[image]

    @cached_property
    def by_digest(self) -> dict[str | None, list[int]]:
        images = range(len(self.paths))
        return _places(map(self.digest, track(images, len(images), "Hashing images")))

    def with_id(self, name: str) -> list[int]:
        """Failing the id itself, the stem, unless the labels number their images themselves."""
        if name in self._by_id or (is_number(name) and self._has_own_numbers):
            return self._by_id.get(name, [])
        return self._by_stem.get(name) or self._by_number.get(name.lstrip("0"), [])

    def at_path(self, name: str) -> list[int]:
        return self._by_real_path.get(os.path.realpath(name), []) if os.path.isfile(name) else []

    def namesakes(self, name: str) -> Namesakes:
        """The images whose paths end most nearly as `name` does."""
        tail, depth = tail_of(name), 0
        images: Sequence[int] = range(len(self.paths))
        while depth < len(tail):
            if (start := tail[:depth]) not in self._branches:
                pairs = ((self._tails[image][: depth + 1], image) for image in images)
                self._branches[start] = _grouped(pairs)
            if not (narrower := self._branches[start].get(tail[: depth + 1])):
                break
            images, depth = narrower, depth + 1
        return Namesakes(images, depth - 1) if depth else Namesakes([])

    def contradicts(self, name: str, image: int, shared_folders: int) -> bool:
        """Whether `name` puts its file in another folder of the set, not just under a new root."""
        stated, actual = (
            tail[shared_folders + 1 :] for tail in (tail_of(name), self._tails[image])
        )
        if not (stated and actual):
            return False
        ours = Path(self.paths[image]).absolute().parents[shared_folders]
        is_within_set = ours not in self._roots and not self._roots.isdisjoint(ours.parents)
        return is_within_set or are_rivals(stated[0], actual[0])

    @cached_property
    def _tails(self) -> list[Tail]:
        return [tail_of(os.path.abspath(path)) for path in self.paths]

    @cached_property
    def _roots(self) -> set[Path]:
        """Where none is given, the folder that holds all the images."""
        folders = (os.path.dirname(os.path.abspath(path)) for path in self.paths)
        return {root.resolve() for root in self._given_roots} or {
            Path(os.path.commonpath(list(folders)))
        }

    @cached_property
    def _stems(self) -> list[str]:
        return [os.path.splitext(os.path.basename(path))[0] for path in self.paths]

    @cached_property
    def _has_own_numbers(self) -> bool:
        return any(
            is_number(id) and id != stem for id, stem in zip(self.ids, self._stems, strict=True)
        )

    @cached_property
    def _by_id(self) -> dict[str, list[int]]:
        return _places(self.ids)

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        return _places(self._stems)

    @cached_property
    def _by_number(self) -> dict[str | None, list[int]]:
        return _places(stem.lstrip("0") if stem.isdigit() else None for stem in self._stems)

    @cached_property
    def _by_real_path(self) -> dict[str, list[int]]:
        return _places(map(os.path.realpath, self.paths))
