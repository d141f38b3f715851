"""From what the user typed after `--dataset` to its splits and the part that each plays."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from frcnn_cli.console import notice
from frcnn_cli.data import coco, voc
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.labels import build_dataset, describe_repairs
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.tree import WHOLE, Splits, Tree, split_named
from frcnn_cli.errors import FrcnnError, UsageError

READERS = {"voc": voc.find_splits, "coco": coco.find_splits}
"""Where a folder holds several formats, the first one here is taken."""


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
    def metric(self) -> str:
        return {"voc2012": "voc12"}.get(
            self.locator, "coco-ap" if self.format == "coco" else "voc07"
        )

    def load(self, split: str, need_images: bool = True) -> Dataset:
        read = self.splits.get(split_named(split) or split)
        if read is None:
            raise UsageError(
                f"{self.locator} has no split '{split}'. It has: {', '.join(sorted(self.splits))}."
            )
        dataset = build_dataset(read(), need_images)
        if not len(dataset):
            raise FrcnnError(f"The {split} split of {self.locator} has no images.")
        for line in describe_repairs(dataset):
            notice(line)
        return dataset


def open_source(typed: str) -> Source:
    if named := NAMED_SETS.get(typed):
        return Source(typed, named.format, named.splits, named.train, None, named.test)
    path = Path(typed).expanduser().resolve()
    if not path.exists():
        raise UsageError(f"'{typed}' is neither a path nor one of {', '.join(NAMED_SETS)}.")
    format_name, splits = _recognise(path)
    train = next((split for split in ("trainval", "train", WHOLE) if split in splits), None)
    if {"train", "val"} <= splits.keys() and "test" not in splits:
        train = "train"  # `val` will be the test split, so trainval would leak.
    if WHOLE in splits and train != WHOLE:
        notice(f"Labels outside the split folders of {path} are left out; --split all reads them.")
    test = next(split for split in ("test", "val", WHOLE, "trainval", "train") if split in splits)
    validation = "val" if "val" in splits and train != "trainval" else None
    return Source(str(path), format_name, splits, train, validation, test)


def _recognise(path: Path) -> tuple[str, Splits]:
    if path.is_file():
        if path.suffix.lower() != ".json":
            raise FrcnnError(f"{path}: a dataset is a folder or a COCO .json file.")
        root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        tree = Tree(root)
        split = tree.split_in(path.stem)
        return "coco", {WHOLE: partial(coco.read_file, path, tree, split)}
    tree = Tree(path)
    for format_name, find_splits in READERS.items():
        if splits := find_splits(tree):
            return format_name, splits
    raise FrcnnError(f"Found no VOC XML or COCO JSON labels under {path}.")
