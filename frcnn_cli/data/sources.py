"""From what the user typed after one `--dataset` to its splits and the part that each plays."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from frcnn_cli.console import counted, notice
from frcnn_cli.data.class_names import class_key, match_classes, merge_class_lists
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.folder_names import WHOLE, holds_labels, signature, split_named
from frcnn_cli.data.labels import RawLabels, Reading
from frcnn_cli.data.named import NAMED_SETS, Splits, is_downloaded
from frcnn_cli.data.recognise import (
    FILE_READERS,
    LAST_RESORTS,
    LAYOUTS,
    READERS,
    read_file,
    read_folder,
)
from frcnn_cli.data.repairs import build_dataset, describe
from frcnn_cli.data.tree import Tree
from frcnn_cli.errors import FrcnnError, UsageError


@contextmanager
def no_collection() -> Iterator[None]:
    """Readers make millions of tuples, which the cycle collector would scan again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def dataset_name(locator: str) -> str:
    """A name that reveals no folder above the dataset, and is never taken for a public set's."""
    return locator if locator in NAMED_SETS else f"./{Path(locator).name}"


def format_and_path(typed: str) -> tuple[str | None, Path]:
    """`yolo:photos` asks for one of the formats in a folder."""
    prefix, _, rest = typed.partition(":")
    is_choice = prefix in READERS | LAYOUTS | LAST_RESORTS and rest and not Path(typed).exists()
    return prefix if is_choice else None, Path(rest if is_choice else typed).expanduser().resolve()


def locator_of(typed: str) -> str:
    """What opens the same dataset from any folder."""
    if typed in NAMED_SETS:
        return typed
    only, path = format_and_path(typed)
    return f"{only}:{path}" if only else str(path)


def is_at_hand(locator: str, or_downloadable: bool = False) -> bool:
    if locator in NAMED_SETS:
        return or_downloadable or is_downloaded(locator)
    return format_and_path(locator)[1].exists()


@dataclass(frozen=True)
class Source:
    locator: str
    """A set's name or an absolute path: opens this source again from any folder."""
    format: str
    splits: Splits
    train_split: str | None
    validation_split: str | None
    """None where validation images have to be held out of the training split."""
    test_split: str
    reading: Reading = field(default_factory=lambda: Reading({}))
    """Empty for a named set, whose splits are read, and downloaded, only as they are needed."""
    tree: Tree | None = None

    @property
    def is_own(self) -> bool:
        """The user's, and not a public set with a recipe made for it."""
        return self.locator not in NAMED_SETS

    @property
    def metric(self) -> str:
        by_format = {"coco": "coco-ap", "imagenet-det": "voc12", "imagenet-loc": "imagenet-loc"}
        return "voc12" if self.locator == "voc2012" else by_format.get(self.format, "voc07")

    @property
    def used_splits(self) -> list[str]:
        return list(
            filter(None, dict.fromkeys((self.train_split, self.validation_split, self.test_split)))
        )

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """Of all the splits; none for a named set."""
        splits = dict.fromkeys([*self.used_splits, *self.splits])
        return _classes_of(self.reading.splits[split] for split in splits if self.is_own)

    def read(self, split: str, decode: bool = True) -> tuple[Dataset, dict[str, str]]:
        """A split; and by path, what is wrong with each image that is missing or unreadable."""
        read = self.splits.get(split_named(split) or split)
        if read is None:
            raise UsageError(
                f"{self.locator} has no split '{split}'. It has: {', '.join(sorted(self.splits))}."
            )
        with no_collection():
            raw = read()
            return build_dataset(raw, self.classes or _classes_of([raw]), decode)

    def load(self, split: str, need_images: bool = True, quiet: bool = False) -> Dataset:
        """Unless it is a split, `all` is every split. Images that are not needed may be absent."""
        parts = []
        is_every = split == WHOLE and self.is_own and WHOLE not in self.splits
        for name in self.splits if is_every else [split]:
            part, problems = self.read(name, need_images)
            in_fractions = self.is_own and self.reading.splits[split_named(name) or name].relative
            if need_images or in_fractions:
                require_none(problems)
            parts.append(part)
        dataset = Dataset.joined(parts)
        if not len(dataset):
            raise FrcnnError(f"The {split} split of {self.locator} has no images.")
        for line in () if quiet else describe("Labels", dataset.repairs):
            notice(line)
        return dataset


def require_none(problems: dict[str, str]) -> None:
    if problems:
        first, *others = problems.values()
        more = (
            f". `frcnn data check` lists {counted(len(others), 'more image')} missing or "
            "unreadable."
        )
        hint = " --images DIR says where they lie, if elsewhere." * first.endswith("is missing")
        raise FrcnnError(first + (more + hint) * bool(others))


def _classes_of(splits: Iterable[RawLabels]) -> tuple[str, ...]:
    """Each in its commonest spelling. A list that the labels declare keeps its order."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    lists, declared = [], False
    for raw in splits:
        uses = np.bincount(raw.objects["label"], minlength=len(raw.names)).tolist()
        lists.append([name for at, name in enumerate(raw.names) if at not in raw.parents])
        declared |= bool(raw.category_ids) or raw.names != sorted(raw.names, key=class_key)
        for name, count in zip(raw.names, uses, strict=True):
            spellings[class_key(name)].update({name.strip(): count} if count else {})
    classes = [
        max(own, key=own.__getitem__) if (own := spellings[class_key(name)]) else name.strip()
        for name in merge_class_lists(lists)
    ]
    return tuple(classes if declared else sorted(classes, key=class_key))


def label_ids(source: Source, classes: tuple[str, ...]) -> dict[str, tuple[int | str, ...]]:
    """The set's own id for each of `classes`, under its format's name, if it has one for all."""
    raw = source.reading.splits.get(source.train_split or "")
    if raw is None or not raw.category_ids:
        return {}
    uses = np.bincount(raw.objects["label"], minlength=len(raw.names))
    labels = match_classes(raw.names, classes)
    # Of two ids for one class, the one with more boxes is written last, and stays.
    ids = {labels[at]: raw.category_ids[at] for at in np.argsort(-uses, kind="stable")[::-1]}
    if not ids.keys() >= set(range(len(classes))):
        return {}
    return {
        source.format: tuple(
            int(ids[at]) if ids[at].isdecimal() else ids[at] for at in range(len(classes))
        )
    }


def open_source(typed: str, images: Path | None = None, among_others: bool = False) -> Source:
    """`images` is where the images lie. `among_others`, the set may also have its own."""
    if named := NAMED_SETS.get(typed):
        return Source(typed, named.format, named.splits, named.train, None, named.test)
    only, path = format_and_path(typed)
    if not path.exists():
        raise UsageError(f"'{typed}' is neither a path nor one of {', '.join(NAMED_SETS)}.")
    if not (path.is_dir() or path.suffix.lower() in FILE_READERS):
        raise FrcnnError(
            f"{path}: a dataset is a folder, or a .json, .yaml, .csv or CVAT .xml file."
        )
    is_among_labels = holds_labels(path.parent.name) and not signature((path.parent.name,))
    try:
        with no_collection():
            root = path if path.is_dir() else path.parents[is_among_labels]
            tree = Tree(root, images, among_others)
            format_name, reading = (
                read_folder(tree, only) if root is path else read_file(tree, path)
            )
    except OSError as error:
        raise FrcnnError(f"{error.filename}: {error.strerror}") from None
    if _is_lone_namesake(reading.splits):
        whole = RawLabels.joined(list(reading.splits.values()))
        reading.splits = {WHOLE: whole}
    splits: Splits = {split: partial(reading.splits.__getitem__, split) for split in reading.splits}
    return Source(locator_of(typed), format_name, splits, *_roles(splits), reading, tree)


def _is_lone_namesake(splits: dict[str, RawLabels]) -> bool:
    """Whether the one part with a split's name is a class, or a part like the others.

    So it is with `train` beside `car`, and with `valid` beside `invalid` if they share no class.
    """
    if len(splits) != 2 or WHOLE not in splits:
        return False
    first, second = (
        {class_key(raw.names[label]) for label in np.unique(raw.objects["label"])}
        for raw in splits.values()
    )
    return "train" in splits or bool(first and second and first.isdisjoint(second))


def _roles(splits: Splits) -> tuple[str | None, str | None, str]:
    """The splits that train, validate and test."""
    train = next((split for split in ("trainval", "train", WHOLE) if split in splits), None)
    if {"train", "val"} <= splits.keys() and "test" not in splits:
        train = "train"  # `val` will be the test split, so trainval would leak.
    order = ("test", "val", train, *splits)
    test = next(split for split in order if split in splits)
    validates = "val" in splits and (train != "trainval" or test == "val")
    return train, "val" if validates else None, str(test)
