"""From what the user typed after `--dataset` to its splits and the part that each plays."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from frcnn_cli.console import notice
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.formats import coco, csv, voc, yolo
from frcnn_cli.data.labels import build_dataset, describe_repairs
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.tree import WHOLE, Splits, Tree, split_in, split_named
from frcnn_cli.errors import FrcnnError, UsageError

READERS = {
    "voc": voc.find_splits,
    "coco": coco.find_splits,
    "yolo": yolo.find_splits,
    "csv": csv.find_splits,
}
"""Where a folder holds several formats, the first one here is taken."""


@contextmanager
def _no_collection() -> Iterator[None]:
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

    @property
    def is_own(self) -> bool:
        """The user's, and not a public set with a recipe made for it."""
        return self.locator not in NAMED_SETS

    @property
    def metric(self) -> str:
        return {"voc2012": "voc12"}.get(
            self.locator, "coco-ap" if self.format == "coco" else "voc07"
        )

    def load(self, split: str, need_images: bool = True, quiet: bool = False) -> Dataset:
        read = self.splits.get(split_named(split) or split)
        if read is None:
            raise UsageError(
                f"{self.locator} has no split '{split}'. It has: {', '.join(sorted(self.splits))}."
            )
        with _no_collection():
            dataset = build_dataset(read(), need_images)
        if not len(dataset):
            raise FrcnnError(f"The {split} split of {self.locator} has no images.")
        for line in () if quiet else describe_repairs(dataset):
            notice(line)
        return dataset


def open_source(typed: str) -> Source:
    if named := NAMED_SETS.get(typed):
        return Source(typed, named.format, named.splits, named.train, None, named.test)
    path = Path(typed).expanduser().resolve()
    if not path.exists():
        raise UsageError(f"'{typed}' is neither a path nor one of {', '.join(NAMED_SETS)}.")
    with _no_collection():
        format_name, splits = _recognise(path)
    train = next((split for split in ("trainval", "train", WHOLE) if split in splits), None)
    if {"train", "val"} <= splits.keys() and "test" not in splits:
        train = "train"  # `val` will be the test split, so trainval would leak.
    if WHOLE in splits and train != WHOLE:
        notice(f"Labels outside the split folders of {path} are left out; --split all reads them.")
    test = next(
        split for split in ("test", "val", WHOLE, "trainval", "train", *splits) if split in splits
    )
    validation = "val" if "val" in splits and train != "trainval" else None
    return Source(str(path), format_name, splits, train, validation, test)


def _recognise(path: Path) -> tuple[str, Splits]:
    if path.is_dir():
        tree = Tree(path)
        for format_name, find_splits in READERS.items():
            if splits := find_splits(tree):
                return format_name, splits
        raise FrcnnError(f"Found no VOC XML, COCO JSON, YOLO or CSV labels under {path}.")
    suffix, apart = path.suffix.lower(), path.parent.name.lower() in ("annotations", "labels")
    if suffix not in (".json", ".yaml", ".yml", ".csv", ".tsv"):
        raise FrcnnError(f"{path}: a dataset is a folder, or a .json, .yaml or .csv file.")
    tree = Tree(path.parent.parent if apart else path.parent)
    if suffix == ".json":
        return "coco", {WHOLE: partial(coco.read_file, path, tree, split_in(path.stem))}
    is_table = suffix in (".csv", ".tsv")
    splits = csv.splits_of([path], tree) if is_table else yolo.splits_of(path, tree)
    if not splits:
        raise FrcnnError(f"{path} leads to no labelled image.")
    # A file named outright is the whole dataset, whatever its name.
    return "csv" if is_table else "yolo", splits if len(splits) > 1 else {
        WHOLE: splits.popitem()[1]
    }
