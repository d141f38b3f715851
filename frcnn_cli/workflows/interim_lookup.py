"""The new interface of `lookup`, over the present one. Goes when that lands."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.errors import UsageError
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.workflows import lookup


class TestSet(NamedTuple):
    source: Any
    split: str
    dataset: Dataset

    def first(self, limit: int | None) -> Dataset:
        return lookup.TestSet(self.source.old, self.split, self.dataset).first(limit)

    def seen_in(self, part: Dataset) -> int | None:
        return None


def load_test_set(
    datasets: Sequence[str], images: Path | None, split: str | None, model: ModelFiles | None
) -> TestSet:
    if images or len(datasets) > 1:
        raise UsageError("--images and several datasets are not supported yet.")
    old, split, dataset = lookup.load_test_set(datasets[0] if datasets else None, split, model)
    source = SimpleNamespace(
        old=old,
        name=Path(old.locator).name,
        metric=old.metric,
        label_files=[Path(old.locator)] if Path(old.locator).is_file() else [],
        training_images=lambda: old.load(old.train_split or split),
    )
    return TestSet(source, split, dataset)


def training_sets_of(model: ModelFiles) -> tuple[tuple[str, ...], Path | None]:
    return (own,) if (own := lookup.training_set_of(model)) else (), None
