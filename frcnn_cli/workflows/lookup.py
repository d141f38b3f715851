"""What `eval` and `export` take when they are not told: which model, and which images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from frcnn_cli.console import counted, notice
from frcnn_cli.data.accounting import liberties, unused_files
from frcnn_cli.data.collection import Collection, join, open_collection
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.content.twins import twins_between
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.repairs import describe
from frcnn_cli.data.sources import Source, is_at_hand
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.evaluation.segmentations import MaskedImages, sized_by_masks
from frcnn_cli.geometry import Array
from frcnn_cli.models.io.checkpoint_options import CHECKPOINT_SUFFIXES
from frcnn_cli.models.io.zoo import PUBLISHED, CheckpointHints, ModelFiles, locate
from frcnn_cli.training.run_folder import RunFolder
from frcnn_cli.workflows.lineage import record_of, training_sets_of

HELD_OUT = "held-out"
MOST_TWINS_IN_A_BENCHMARK = 0.01
"""A benchmark's own splits share a few near-copies, and its official score counts them."""


class NothingToScore(FrcnnError):
    """The model has trained on every image."""


class TestSet(NamedTuple):
    source: Collection
    split: str
    dataset: Dataset
    seen: tuple[frozenset[str] | None, ...] = ()
    """For each model, the paths of those images that it trained on; None where that is unknown."""
    notes: tuple[str, ...] = ()
    """On what was left out."""

    def with_masks(self) -> "TestSet":
        """The images on which masks can be judged. It announces what that leaves out."""
        if not self.dataset.masked.any():
            raise FrcnnError(
                f"{self.source.name} ({self.split}) has no masks to score against. "
                "--metric coco-ap scores boxes."
            )
        chosen, notes = MaskedImages.of(self.dataset)
        for note in notes:
            notice(note)
        part = self.dataset.where(chosen)
        if all(source.format != "coco" for source in self.source.sources):  # None states areas.
            part = sized_by_masks(part)
        return self._replace(dataset=part, notes=(*self.notes, *notes))

    def first(self, limit: int | None) -> Dataset:
        """The images to evaluate, which it announces."""
        part = self.dataset.subset(range(len(self.dataset))[:limit])
        notice(f"Dataset: {self.source.description}, {self.split}: {counted(len(part), 'image')}")
        return part

    def seen_in(self, part: Dataset, model: int | None = None) -> int | None:
        """By the nth model, or by any."""
        seen = self.seen if model is None else [self.seen[model]]
        known = [each for each in seen if each is not None]
        count = len(frozenset().union(*known).intersection(part.paths.tolist()))
        return count if count or 0 < len(known) == len(seen) else None


def chosen_or_newest(model: str | None, hints: CheckpointHints) -> ModelFiles:
    newest = None if model else RunFolder.newest_finished()
    files = locate(newest.path if newest else model, hints)
    notice(f"Model: {files.name}{' (the newest finished run)' if newest else ''}")
    return files


def chosen_models(names: Sequence[str], hints: CheckpointHints) -> list[ModelFiles]:
    """Where some of several models are checkpoints, the `hints` are for those."""
    if len(names) < 2:
        return [chosen_or_newest(names[0] if names else None, hints)]
    notice(f"Models: {', '.join(names)}")
    takers = [
        name for name in names if name in PUBLISHED or name.lower().endswith(CHECKPOINT_SUFFIXES)
    ]
    return [locate(name, hints if name in (takers or names) else None) for name in names]


def load_test_set(
    datasets: Sequence[str], images: Path | None, split: str | None, *models: ModelFiles
) -> TestSet:
    """The images to evaluate on. Unless a `split` is named, none that any model trained on."""
    if models and not datasets:
        datasets, own_images = _default_sets(models)
        images = images or own_images
    if not datasets:
        raise UsageError("Give --dataset: the labels to score against.")
    collection = open_collection(datasets, images)
    records = [record_of(model, collection) for model in models]
    if split == HELD_OUT and not any(record.trained for record in records):
        raise UsageError(f"--split {HELD_OUT} needs a model that records what it trained on.")
    _say_what_is_left_out(collection)

    who = "the model" if len(models) == 1 else "one of the models"
    parts, names, seen = [], [], [set[str]() for _ in models]
    for source in collection.sources:
        name = (source.train_split if split == HELD_OUT else split) or source.test_split
        part = source.load(name, need_images=bool(models))
        by_model = [_trained_on(part, source, record) for record in records]
        if split in (None, HELD_OUT) and (trained := np.any(by_model, axis=0)).any():
            notice(
                f"Left out {trained.sum():,} of {counted(len(part), 'image')}, which {who} "
                "or an ancestor trained on"
            )
            part, name = part.where(~trained), HELD_OUT if name == source.train_split else name
        else:
            for paths, own in zip(seen, by_model, strict=True):
                paths.update(part.paths[own].tolist())
        parts.append(part)
        names.append(name)
    dataset = join(parts)
    if not len(dataset):
        raise NothingToScore(
            f"Nothing is left to score: {who} has trained on every one of these images, "
            "or on copies of them. "
            f"Give other images, or --split {collection.sources[0].test_split} to score these "
            "all the same."
        )
    known = []
    for model, record, paths in zip(models, records, seen, strict=True):
        if not (is_known := record.complete or _is_its_benchmark(model, collection, split)):
            notice(
                f"{model.name} does not record all the images that it and its ancestors trained "
                "on, so eval cannot know whether these are among them."
            )
        known.append(frozenset(paths) if is_known or paths else None)
    return TestSet(collection, "+".join(dict.fromkeys(names)), dataset, tuple(known))


def _default_sets(models: Sequence[ModelFiles]) -> tuple[Sequence[str], Path | None]:
    """Those of the model that learnt from the most of the user's own; of equals, the last."""
    sets = [(model, *training_sets_of(model)) for model in reversed(models)]
    model, datasets, images = max(
        sets, key=lambda each: (sum(name not in NAMED_SETS for name in each[1]), len(each[1]))
    )
    for gone in (each for each in datasets if not is_at_hand(each, or_downloadable=True)):
        raise UsageError(
            f"The model's dataset is no longer at {gone}. Give its new place as --dataset."
        )
    if any(others and others != datasets for _, others, _ in sets):
        notice(
            f"The models learnt from different sets. Without --dataset, {model.name}'s are used."
        )
    return datasets, images


def _trained_on(dataset: Dataset, source: Source, record: ImageRecord) -> Array:
    if not record.trained:
        return np.zeros(len(dataset), bool)
    trained = record.trained_on(dataset)
    if not source.is_own and trained.mean() <= MOST_TWINS_IN_A_BENCHMARK:
        return record.trained_on(dataset, near=False)
    # With the trained images at hand, far more is recognised than the record alone allows.
    new = (
        np.flatnonzero(~trained & ~record.kept_out(dataset)) if trained.any() else np.zeros(0, int)
    )
    trained[new[twins_between(dataset.subset(new), dataset.where(trained))[:, 0]]] = True
    return trained


def _is_its_benchmark(model: ModelFiles, collection: Collection, split: str | None) -> bool:
    """A published model is known to have kept to COCO's official splits."""
    return model.name in PUBLISHED and collection.locators == ("coco2017",) and not split


def _say_what_is_left_out(collection: Collection) -> None:
    for line in describe("Labels", liberties(collection)) + describe(
        "Not used", unused_files(collection, {})
    ):
        notice(line)
