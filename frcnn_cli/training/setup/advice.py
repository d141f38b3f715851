"""What a person who knows detection would say of a dataset before training on it."""

import numpy as np

from frcnn_cli.console import counted
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.division import Division
from frcnn_cli.data.repairs import some_of
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.training.setup.auto_anchor import input_sides

FEWEST_TO_LEARN, FEWEST_TO_SCORE = 20, 10
SMALLEST_SIDE = 10
"""In input pixels. Few objects smaller than this are found."""
MOST_TOO_SMALL = 0.1
MOST_NAMED = 10


def advise(division: Division, model: ModelConfig, tiled: bool = False) -> list[str]:
    train = division.train
    tests = {
        f"`{name}`": each
        for part in division.parts
        for name, each in part.scored.items()
        if name != part.source.validation_split
    }
    scored = ({"validation": division.validation} if len(division.validation) else {}) | tests
    anywhere = train.box_counts() + sum(each.box_counts() for each in scored.values())

    def classes(chosen: np.ndarray, counts: np.ndarray | None = None) -> str:
        names = [
            train.classes[at] + (f" ({counts[at]})" if counts is not None else "")
            for at in np.flatnonzero(chosen)
        ]
        return some_of(names, MOST_NAMED)

    counts = train.box_counts()
    found = {
        "Listed, but with no box anywhere, so never found: {}.": classes(anywhere == 0),
        "Missing from the training images, so never found: {}. Move or add some there.": classes(
            (counts == 0) & (anywhere > 0)
        )
        if len(train)
        else "",
        f"Too few boxes to learn well: {{}}. Label {FEWEST_TO_LEARN} or more of each.": classes(
            (counts > 0) & (counts < FEWEST_TO_LEARN), counts
        ),
    }
    for name, dataset in scored.items():
        own = dataset.box_counts()
        found[f"Missing from the {name} images, so not scored there: {{}}."] = classes(
            (own == 0) & (anywhere > 0)
        )
        found[f"Too few boxes in the {name} images for a steady score: {{}}."] = classes(
            (own > 0) & (own < FEWEST_TO_SCORE), own
        )
    advice = [text.replace("{}", names) for text, names in found.items() if names]
    return [
        *_no_validation(division),
        *advice,
        *([] if tiled else _small_objects(train, model)),
        *_unequal_sets(division),
    ]


def _no_validation(division: Division) -> list[str]:
    if len(division.validation) or not len(division.train):
        return []
    cause = (
        "the starting model has trained on all of these images, or on copies of them"
        if division.trained_before
        else "the images are too few, or all copies of one picture"
    )
    return [
        f"Nothing is left to validate on: {cause}. Training keeps its last weights, with no "
        "score. Add other labelled images."
    ]


def _small_objects(train: Dataset, model: ModelConfig) -> list[str]:
    small = np.sqrt(input_sides(model, train).prod(axis=1)) < SMALLEST_SIDE
    if small.sum() <= MOST_TOO_SMALL * len(small):
        return []
    return [
        f"{small.mean():.0%} of the objects are too small: under {SMALLEST_SIDE} pixels "
        "across at an input of "
        f"{model.input.short_side}. Raise --size, or train with --tile."
    ]


def _unequal_sets(division: Division) -> list[str]:
    """Objects of a class that a set does not label train as background there."""
    classes, advice = np.array(division.train.classes), []
    labelled = [
        np.any([each.box_counts() for each in part.splits.values()], axis=0)
        for part in division.parts
    ]
    for part, own in zip(division.parts, labelled, strict=True):
        if len(lacking := classes[np.any(labelled, axis=0) & ~own]):
            advice.append(
                f"{part.source.locator} has no labels for {counted(len(lacking), 'class')} of "
                "the other sets "
                f"({some_of(lacking.tolist())}). Any such object in its images trains as "
                "background."
            )
    return advice
