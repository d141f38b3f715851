"""One or more datasets as one, with classes matched by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from frcnn_cli.data.class_names import merge_class_lists
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.sources import Source, open_source
from frcnn_cli.errors import UsageError


def join(parts: Sequence[Dataset], classes: tuple[str, ...] = ()) -> Dataset:
    """Under `classes`, followed by any others that the parts have."""
    classes = merge_class_lists([classes, *(part.classes for part in parts)])
    return Dataset.joined([part.relabelled(classes) for part in parts])


@dataclass(frozen=True)
class Collection:
    sources: tuple[Source, ...]
    images: Path | None = None

    @property
    def locators(self) -> tuple[str, ...]:
        return tuple(source.locator for source in self.sources)

    @property
    def name(self) -> str:
        return " + ".join(Path(locator).name for locator in self.locators)

    @property
    def description(self) -> str:
        return " + ".join(f"{source.locator} ({source.format})" for source in self.sources)

    @property
    def format(self) -> str:
        return "+".join(dict.fromkeys(source.format for source in self.sources))

    @property
    def is_own(self) -> bool:
        return any(source.is_own for source in self.sources)

    @property
    def metric(self) -> str:
        return self.sources[0].metric

    @cached_property
    def label_files(self) -> list[Path]:
        return [
            Path(file)
            for source in self.sources
            for file in (*source.reading.label_files(), *source.reading.support)
        ]

    def training_images(self) -> Dataset:
        return join(
            [each.load(each.train_split or each.test_split, quiet=True) for each in self.sources]
        )


def open_collection(datasets: Sequence[str], images: str | Path | None = None) -> Collection:
    typed = list(dict.fromkeys(datasets))
    if not typed:
        raise UsageError("Give --dataset: a set's name, or the path of your labels.")
    folder = None if images is None else Path(images).expanduser().resolve()
    if folder and not folder.is_dir():
        raise UsageError(f"--images takes a folder, and '{images}' is none.")
    opened = (open_source(each, folder, len(typed) > 1) for each in typed)
    collection = Collection(tuple({source.locator: source for source in opened}.values()), folder)
    if folder and not collection.is_own:
        raise UsageError("--images is for your own labels; a named set brings its images.")
    return collection
