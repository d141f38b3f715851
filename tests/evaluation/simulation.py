"""Labels and a detector's output drawn by lot, with no image files."""

from dataclasses import replace

import numpy as np

from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.evaluation.results import RESULT, Predictions

CLASSES = ("common", "usual", "rare")


def random_boxes(rng, count):
    corners = rng.uniform(0, 900, (count, 2))
    return np.hstack([corners, corners + rng.uniform(30, 100, (count, 2))])


def random_labels(rng, images):
    owners = np.repeat(np.arange(images), 1 + rng.poisson(2, images))
    objects = np.zeros(len(owners), OBJECT)
    objects["image"], objects["box"], objects["area"] = owners, random_boxes(rng, len(owners)), 1
    objects["label"] = rng.choice(3, len(owners), p=(0.6, 0.3, 0.1))
    names = np.arange(images).astype(str)
    return Dataset(CLASSES, names, names, np.full((images, 2), 1000), objects)


def random_detections(rng, dataset, skill=0.75):
    """It finds a share `skill` of the objects, more in some images than in others."""
    objects, count = dataset.objects, len(dataset)
    ease = rng.beta(4 * skill, 4 * (1 - skill), count)
    seen = objects[rng.random(len(objects)) < ease[objects["image"]]]
    true, false = np.zeros(len(seen), RESULT), np.zeros(2 * count, RESULT)
    true["image"], true["label"] = seen["image"], seen["label"]
    true["box"], true["score"] = (
        seen["box"] + rng.normal(0, 3, (len(seen), 4)),
        rng.beta(4, 2, len(seen)),
    )
    false["image"], false["label"] = rng.integers((count, 3), size=(len(false), 2)).T
    false["box"], false["score"] = random_boxes(rng, len(false)), rng.beta(2, 4, len(false))
    return Predictions(np.concatenate([true, false]), CLASSES)


def copied(dataset, sources, *found):
    """The set whose images are copies of these `sources`, and the same of each of `found`."""

    def rows(table):
        image, row = np.nonzero(sources[:, None] == table["image"])
        (table := table[row])["image"] = image
        return table

    names = np.arange(len(sources)).astype(str)
    sizes, objects = dataset.sizes[sources], rows(dataset.objects)
    copy = replace(dataset, ids=names, paths=names, sizes=sizes, objects=objects)
    return copy, *(Predictions(rows(each.table), each.classes) for each in found)
