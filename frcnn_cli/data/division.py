"""Which images train, which validate and which test, so that none that is scored has trained."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted
from frcnn_cli.data.class_names import merge_class_lists
from frcnn_cli.data.collection import Collection
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.content.twins import twins_between
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.sources import Source
from frcnn_cli.data.splits import hold_out

MOST_HELD_OUT, MOST_HELD_OUT_OF_NAMED = 1000, 200
LEAST_LEFT_TO_TRAIN = 0.1
"""A scored split that repeats more of the training split than this leaves is that split again."""
SCORED_ELSEWHERE = "training images with a copy or near-copy among the scored ones"
TRAINED_BEFORE = "validation images that the starting model has trained on"


@dataclass
class Part:
    """One source's splits, by their names there."""

    source: Source
    splits: dict[str, Dataset]

    @property
    def pool(self) -> Dataset:
        return self.splits.get(self.source.train_split or "") or next(
            iter(self.splits.values())
        ).subset([])

    @property
    def scored(self) -> dict[str, Dataset]:
        return {name: each for name, each in self.splits.items() if name != self.source.train_split}


@dataclass
class Division:
    parts: list[Part]
    train: Dataset
    validation: Dataset
    held_out: list[str] = field(default_factory=list)
    """The ids of those validation images that come out of a training split."""
    trained_before: bool = False
    """The starting model has trained on some of the images that could have validated."""
    problems: dict[str, str] = field(default_factory=dict)
    """By path, what is wrong with each image that is missing or unreadable. These are left out."""
    dropped: dict[str, str] = field(default_factory=dict)
    """By path, why a labelled image plays no part."""
    repairs: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    duplicates: list[list[str]] = field(default_factory=list)
    """Each is one picture, as it stands in different splits."""

    @property
    def scored(self) -> list[Dataset]:
        return [self.validation, *(each for part in self.parts for each in part.scored.values())]


def load_parts(
    collection: Collection, named_tests: bool = False
) -> tuple[list[Part], dict[str, str]]:
    """Each source's splits under one class list, without the images that cannot be read.

    Training needs no named set's test split, so that is neither read nor downloaded by default.
    """
    parts, problems = [], dict[str, str]()
    for source in collection.sources:
        parts.append(part := Part(source, {}))
        for split in source.used_splits if source.is_own or named_tests else source.used_splits[:1]:
            dataset, own = source.read(split)
            part.splits[split] = dataset.where(dataset.fingerprints["readable"]) if own else dataset
            problems |= own
    classes = merge_class_lists(each.classes for part in parts for each in part.splits.values())
    for part in parts:
        part.splits = {name: each.relabelled(classes) for name, each in part.splits.items()}
    return parts, problems


def divide(collection: Collection, ancestors: ImageRecord, named_tests: bool = False) -> Division:
    """`ancestors` records what the starting model, and those before it, trained on."""
    parts, problems = load_parts(collection, named_tests)
    nothing = parts[0].pool.subset([])
    division = Division(parts, nothing, nothing, problems=problems)
    division.dropped |= dict.fromkeys(problems, "missing or unreadable images, and their labels")
    for part in parts:
        for dataset in part.splits.values():
            for kind, places in dataset.repairs.items():
                division.repairs[kind] += places
        if part.source.is_own:
            _dissolve_repeats(part, division)
    for part in parts:
        _yield_to_the_scored(part, division)
        for (name, ours), (other, theirs) in combinations(part.scored.items(), 2):
            division.duplicates += [
                [f"{name}: {ours.paths[one]}", f"{other}: {theirs.paths[two]}"]
                for one, two in _twins(ours, theirs).tolist()
            ]

    validations, whole, to_divide = [], list[Dataset](), list[Dataset]()
    for part in parts:
        validation = part.scored.get(part.source.validation_split or "", nothing)
        seen = ancestors.trained_on(validation)
        division.repairs[f"{TRAINED_BEFORE}, left out"] += validation.paths[seen].tolist()
        validations.append(validation.where(~seen))
        (whole if len(validations[-1]) else to_divide).append(part.pool)
    pool = Dataset.joined([nothing, *to_divide])
    most = MOST_HELD_OUT if collection.is_own else MOST_HELD_OUT_OF_NAMED
    trained = ancestors.trained_on(pool)
    held = hold_out(pool, most, trained, ancestors.kept_out(pool)) if len(pool) else trained
    others = Dataset.joined([nothing, *whole])
    others = _without(others, _having_twins(others, pool.where(held)), division, [pool])
    division.train = Dataset.joined([others, pool.where(~held)])
    division.validation = Dataset.joined([*validations, pool.where(held)])
    division.held_out, division.trained_before = pool.ids[held].tolist(), bool(trained.any())
    return division


def _having_twins(dataset: Dataset, among: Dataset) -> NDArray[np.bool_]:
    return np.isin(np.arange(len(dataset)), _twins(dataset, among)[:, 0])


def _twins(first: Dataset, second: Dataset) -> NDArray[np.int64]:
    return (
        twins_between(first, second) if len(first) and len(second) else np.zeros((0, 2), np.int64)
    )


def _dissolve_repeats(part: Part, division: Division) -> None:
    """A scored split that holds the training images again is no split: its images join those."""
    train = part.source.train_split
    for name, scored in part.scored.items() if train and len(part.pool) else ():
        if (~_having_twins(part.pool, scored)).mean() >= LEAST_LEFT_TO_TRAIN:
            continue
        pool = part.pool
        is_copy = np.isin(scored.fingerprints["digest"], pool.fingerprints["digest"])
        _without(
            scored,
            is_copy,
            division,
            [pool],
            f"copies of training images, in a `{name}` that repeats `{train}`",
        )
        part.splits[str(train)] = Dataset.joined([pool, scored.where(~is_copy)])
        del part.splits[name]
        division.repairs["splits that repeat the training images, taken for no split"].append(
            f"{name} ({counted(len(scored), 'image')})"
        )


def _yield_to_the_scored(part: Part, division: Division) -> None:
    """Where splits overlap, the training side loses the image. A benchmark's own stay official."""
    pool, lost = part.pool, np.zeros(len(part.pool), bool)
    scored = [
        (name, each)
        for other in division.parts
        for name, each in other.scored.items()
        if part.source.is_own or other.source.is_own
    ]
    for name, dataset in scored:
        pairs = _twins(pool, dataset)
        lost[pairs[:, 0]] = True
        copies = defaultdict(list)
        for ours, theirs in pairs.tolist():
            copies[theirs].append(f"{part.source.train_split}: {pool.paths[ours]}")
        division.duplicates += [
            [*own, f"{name}: {dataset.paths[at]}"] for at, own in copies.items()
        ]
    if lost.any():
        division.repairs[f"{SCORED_ELSEWHERE}, left out of training"] += pool.paths[lost].tolist()
        part.splits[str(part.source.train_split)] = _without(
            pool, lost, division, [each for _, each in scored]
        )


def _without(
    dataset: Dataset,
    lost: NDArray[np.bool_],
    division: Division,
    kept: list[Dataset],
    reason: str = SCORED_ELSEWHERE,
) -> Dataset:
    """A lost image whose very file is in one of `kept` is still in use."""
    in_use = {path for each in kept for path in each.paths.tolist()} if lost.any() else set()
    division.dropped |= {
        path: reason for path in dataset.paths[lost].tolist() if path not in in_use
    }
    return dataset.where(~lost)
