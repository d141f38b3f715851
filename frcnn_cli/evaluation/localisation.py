"""ILSVRC's top-5 localisation accuracy (Russakovsky et al., 2015)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.matches import MATCH_IOU, ignored_objects, nearest_objects
from frcnn_cli.evaluation.results import Score
from frcnn_cli.geometry import Array

GUESSES = 5


def is_guess(results: NDArray[np.void]) -> NDArray[np.bool_]:
    """Which detections are among the best five of their image."""
    order = np.lexsort((-results["score"], results["image"]))
    images, ranks = results["image"][order], np.empty(len(results), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(images, images)
    return ranks < GUESSES


def localisation_score(dataset: Dataset, guesses: NDArray[np.void]) -> Score:
    """An image is right if a guess has its class and overlaps one of that class's objects."""
    _, labels, found = _outcomes(dataset, guesses)
    if not len(found):
        return Score("imagenet-loc", None, {})
    accuracy = float(image_accuracies(dataset, guesses)[1].mean())
    per_class = {
        dataset.classes[at]: float(mean) for at, mean in zip(*_means(labels, found), strict=True)
    }
    return Score("imagenet-loc", accuracy, per_class, {"top-5 error": 1 - accuracy})


def image_accuracies(dataset: Dataset, guesses: NDArray[np.void]) -> tuple[Array, Array]:
    """The images that have objects, and the share of each one's classes that is found."""
    images, _, found = _outcomes(dataset, guesses)
    return _means(images, found)


def _outcomes(dataset: Dataset, guesses: NDArray[np.void]) -> tuple[Array, Array, Array]:
    """For each class in each image: the image, the label, and whether a guess found it."""
    truth, classes = dataset.objects[~ignored_objects(dataset)], len(dataset.classes)
    overlaps, _ = nearest_objects(replace(dataset, objects=truth), guesses)
    right = guesses[overlaps >= MATCH_IOU]
    wanted = np.unique(truth["image"] * classes + truth["label"])
    return *np.divmod(wanted, classes), np.isin(wanted, right["image"] * classes + right["label"])


def _means(groups: Array, values: Array) -> tuple[Array, Array]:
    present, members = np.unique(groups, return_inverse=True)
    return present, np.bincount(members, values) / np.bincount(members)
