"""What the names of a dataset's folders and files reveal: a split, or the kind of file inside."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

Folders = tuple[str, ...]
"""The folders from a dataset's root down to a file."""

WHOLE = "all"
"""The one split of a dataset that has none."""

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
_IMAGE_WORDS = frozenset(
    [
        "image",
        "images",
        "img",
        "imgs",
        "jpeg",
        "jpegimages",
        "png",
        "pngimages",
        "photos",
        "pictures",
        "pics",
        "frames",
    ]
)
_LABEL_WORDS = frozenset(
    ["label", "labels", "annotation", "annotations", "annots", "ann", "anns", "xml", "xmls", "txt"]
)
_FILLERS = _IMAGE_WORDS | _LABEL_WORDS | {"obj", "data", "dataset", "set", "split"}


@lru_cache(maxsize=1 << 16)
def words(name: str) -> tuple[str, ...]:
    apart = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", apart.casefold()))


def split_named(word: str) -> str | None:
    return _SPLIT_WORDS.get(word.strip().lower())


def split_in(name: str) -> str | None:
    """The first split that a name such as `instances_train2017` mentions."""
    return next(filter(None, map(split_named, words(name))), None)


def holds_images(folder: str) -> bool:
    return not _IMAGE_WORDS.isdisjoint(words(folder))


def holds_labels(folder: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(words(folder))


def holds_masks(folder: str) -> bool:
    return not {"masks", "segmentation", "segmentations"}.isdisjoint(words(folder))


@lru_cache(maxsize=1 << 16)
def signature(folders: Folders) -> Folders:
    """Equal for the folders of images and of their labels: `train/images` and `labels/train`."""
    kinds = _IMAGE_WORDS | _LABEL_WORDS
    parts = (" ".join(word for word in words(name) if word not in kinds) for name in folders)
    return tuple(filter(None, parts))


def are_rivals(first: str, second: str) -> bool:
    """Whether two folders are plainly not one renamed: `cam1` and `cam2`, or `train` and `val`."""
    splits = split_in(first), split_in(second)
    if all(splits):
        return splits[0] != splits[1]
    return first != second and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)


def assign_splits(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that has one.

    `train2017` and `val_images` always do. `covid_test` does only beside a `covid_train`.
    """
    splits: dict[str, str] = {}
    by_rest: dict[Folders, dict[str, str]] = defaultdict(dict)
    for name in set(names):
        if split := split_in(name):
            rest = [word for word in words(name) if not (split_named(word) or word in _FILLERS)]
            by_rest[tuple(word for word in rest if not word.isdigit())][name] = split
            if re.fullmatch(r"(20\d\d)?", "".join(rest)):
                splits[name] = split
    for alike in by_rest.values():
        if len(set(alike.values())) > 1:
            splits |= alike
    return splits


def folder_splits(paths: Iterable[Folders]) -> dict[Folders, str | None]:
    """Of several split folders in one path, the outermost that has a sibling split decides."""
    paths = set(paths)
    splits = assign_splits(name for path in paths for name in path)
    children = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            if name in splits:
                children[path[:depth]].add(splits[name])

    def split_of(path: Folders) -> str | None:
        depths = [depth for depth, name in enumerate(path) if name in splits]
        depths = [depth for depth in depths if len(children[path[:depth]]) > 1] or depths[-1:]
        return splits[path[depths[0]]] if depths else None

    return {path: split_of(path) for path in paths}
