"""ILSVRC's top-5 localisation accuracy (Russakovsky et al., 2015)."""

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import Score
from frcnn_cli.evaluation.voc_ap import MATCH_IOU, nearest_objects

GUESSES = 5


def is_guess(results: NDArray[np.void]) -> NDArray[np.bool_]:
    """Which detections are among the best five of their image."""
    order = np.lexsort((-results["score"], results["image"]))
    images, ranks = results["image"][order], np.empty(len(results), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(images, images)
    return ranks < GUESSES


def localisation_score(dataset: Dataset, results: NDArray[np.void]) -> Score:
    """An image is right if a guess has its class and overlaps one of that class's objects.

    One with several classes counts by the share of them that is found.
    """
    truth = dataset.objects[~(dataset.objects["difficult"] | dataset.objects["crowd"])]
    if not len(truth):
        return Score("imagenet-loc", None, {})
    classes = len(dataset.classes)
    owners = truth["image"] * classes + truth["label"]
    order = np.argsort(owners, kind="stable")
    guesses = results[is_guess(results)]
    guessed = guesses["image"] * classes + guesses["label"]
    overlaps, _ = nearest_objects(guessed, guesses["box"], owners[order], truth["box"][order])
    wanted = np.unique(owners)
    found = np.isin(wanted, guessed[overlaps >= MATCH_IOU])
    accuracy = float(np.mean(list(_means(wanted // classes, found).values())))
    per_class = {dataset.classes[at]: mean for at, mean in _means(wanted % classes, found).items()}
    return Score("imagenet-loc", accuracy, per_class, {"top-5 error": 1 - accuracy})


def _means(groups: NDArray[np.int64], values: NDArray[np.bool_]) -> dict[int, float]:
    counts, sums = np.bincount(groups), np.bincount(groups, values)
    return {at: float(sums[at] / counts[at]) for at in np.flatnonzero(counts).tolist()}
