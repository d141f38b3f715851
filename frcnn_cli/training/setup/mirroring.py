"""Finding the classes that a horizontal flip would turn into each other. Imports no torch.

Two classes mirror each other if some cue that a flip reverses (outline, layout of colours, side
of the image or of a neighbour) tells them apart, and none that a flip keeps does so.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.training.setup.object_samples import ObjectSample, sample_objects

LEAST_OBJECTS = 4
LEAST_AGREEMENT = 0.7
"""The share of each class's objects that must, once mirrored, pass for the other class."""
FALSE_ALARM_RATE = 0.002
"""For one cue, over all of a dataset's pairs of classes."""
MOST_COSINE = -0.4
"""Between two classes' mean cues. Exact mirror images give -1, and unrelated shapes about 0."""
LEAST_LEAD = 0.15
"""In accuracy, of a cue that a flip reverses over the best one that it keeps."""
NEIGHBOURS = 3
ORIENTATIONS, CELL = 8, 4


class _Cues(NamedTuple):
    """Each array has a row for each object."""

    outlines: Array
    """`[N, 4, D]`: as the object lies, and after one to three quarter turns."""
    mirrored_outline: Array
    reversed_by_flip: list[Array]
    """Vectors that a flip negates."""
    kept_by_flip: list[Array]

    def of(self, rows: Array) -> "_Cues":
        lists = ([cue[rows] for cue in cues] for cues in self[2:])
        return _Cues(self.outlines[rows], self.mirrored_outline[rows], *lists)


def mirrored_classes(dataset: Dataset) -> list[tuple[str, str]]:
    """The pairs of classes that are each other's mirror image, judged on a sample of objects."""
    if len(np.unique(dataset.objects["label"])) < 2:
        return []
    sample = sample_objects(dataset)
    labels = sample.objects["label"]
    common = np.flatnonzero(np.bincount(labels) >= LEAST_OBJECTS).tolist()
    if len(common) < 2:
        return []
    cues = _describe(dataset, sample)
    by_class = {dataset.classes[label]: cues.of(labels == label) for label in common}
    chance = FALSE_ALARM_RATE / math.comb(len(common), 2)
    return [
        (name, other_name)
        for (name, one), (other_name, other) in combinations(by_class.items(), 2)
        if _are_mirrored(one, other, chance)
    ]


def _describe(dataset: Dataset, sample: ObjectSample) -> _Cues:
    objects, pixels = sample.objects, sample.crops.astype(np.float32)
    histograms = _gradient_histograms(pixels)
    # A flip reverses the columns, and turns each orientation into its negative.
    mirrored = histograms[:, :, ::-1][..., -np.arange(ORIENTATIONS)]
    outline, mirrored = _unit(histograms), _unit(mirrored)
    colours = _pooled(pixels, 2 * CELL)
    sizes = dataset.sizes[objects["image"]]
    turned = [
        np.roll(np.rot90(histograms, turns, axes=(1, 2)), turns * ORIENTATIONS // 2, axis=3)
        for turns in range(4)
    ]
    return _Cues(
        np.stack([_unit(each) for each in turned], axis=1),
        mirrored,
        reversed_by_flip=[
            _unit(outline - mirrored),
            _unit(colours - colours[:, :, ::-1]),
            np.sign(_centres(objects)[:, :1] - sizes[:, :1] / 2),
            np.array([[_side_of_neighbour(dataset, each)] for each in objects]),
        ],
        kept_by_flip=[
            outline + mirrored,
            (colours + colours[:, :, ::-1]).reshape(len(objects), -1),
            colours[:, 1:-1, 1:-1].mean(axis=(1, 2)),
            np.log(box_sides(objects["box"]) / sizes),
        ],
    )


def _gradient_histograms(pixels: Array) -> Array:
    """Unsigned HOG (Dalal and Triggs 2005), which ignores colour: `[N, rows, columns, bins]`."""
    down, across = np.gradient(pixels, axis=(1, 2))
    xx, yy, xy = (
        np.einsum("...c,...c", *pair) for pair in ((across, across), (down, down), (across, down))
    )
    nearest = np.round(np.arctan2(2 * xy, xx - yy) * ORIENTATIONS / (2 * np.pi)) % ORIENTATIONS
    strength = np.sqrt(xx + yy)
    bins = [_pooled(strength * (nearest == each), CELL) for each in range(ORIENTATIONS)]
    # Overlapping blocks of cells forgive a loose box.
    blocks = np.lib.stride_tricks.sliding_window_view(np.stack(bins, axis=3), (2, 2), axis=(1, 2))
    return np.sqrt(blocks.sum(axis=(4, 5)))


def _pooled(maps: Array, cell: int) -> Array:
    starts = np.arange(0, maps.shape[1], cell)
    return np.add.reduceat(np.add.reduceat(maps, starts, axis=1), starts, axis=2) / cell**2


def _unit(values: Array) -> Array:
    rows = values.reshape(len(values), -1)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _centres(objects: Array) -> Array:
    return (objects["box"][..., :2] + objects["box"][..., 2:]) / 2


def _side_of_neighbour(dataset: Dataset, own: Array) -> float:
    """-1 left of the nearest object of another class, as one eye is of the other; 1 right of it."""
    others = dataset.objects_in(int(own["image"]))
    offsets = _centres(own) - _centres(others[others["label"] != own["label"]])
    return np.sign(offsets[np.square(offsets).sum(axis=1).argmin(), 0]) if len(offsets) else 0.0


def _are_mirrored(one: _Cues, other: _Cues, chance: float) -> bool:
    agreement = max(_agreement(*votes, chance) for votes in _votes(one, other))
    return agreement > 0 and agreement >= _accuracy_despite_flips(one, other) + LEAST_LEAD


def _votes(one: _Cues, other: _Cues) -> Iterator[tuple[Array, Array]]:
    """For each cue and class: positive where a mirrored object passes for the other class."""
    for ours, theirs in zip(one.reversed_by_flip, other.reversed_by_flip, strict=True):
        our_mean, their_mean = ours.mean(axis=0), theirs.mean(axis=0)
        lengths = math.sqrt((our_mean @ our_mean) * (their_mean @ their_mean))
        if our_mean @ their_mean < MOST_COSINE * lengths:
            yield -ours @ their_mean, -theirs @ our_mean
    # A class of many poses has no telling mean, and hands and shoes may lie at any angle.
    for turns in (1, 4):
        yield _lean(one, other, turns), _lean(other, one, turns)


def _lean(own: _Cues, other: _Cues, turns: int) -> Array:
    """How much more each mirrored object resembles its nearest of `other` than of its own class."""
    count = min(len(own.outlines), len(other.outlines))  # A larger class would hold nearer ones.
    to_own, to_other = (
        (each.outlines[:count, :turns].swapaxes(0, 1) @ own.mirrored_outline.T).max(axis=0).T
        for each in (own, other)
    )
    np.fill_diagonal(to_own, -1)
    ours, theirs = (np.sort(each)[:, -NEIGHBOURS:].sum(axis=1) for each in (to_own, to_other))
    return theirs - ours


def _agreement(ours: Array, theirs: Array, chance: float) -> float:
    """The share of positive votes, or 0 where tossed coins could do as well. Zeros abstain."""
    ayes = [votes[np.abs(votes) > 1e-5] > 0 for votes in (ours, theirs)]
    if any(len(each) < LEAST_OBJECTS or each.mean() < LEAST_AGREEMENT for each in ayes):
        return 0.0
    heads, tosses = sum(int(each.sum()) for each in ayes), sum(map(len, ayes))
    by_luck = sum(math.comb(tosses, count) for count in range(heads, tosses + 1)) / 2**tosses
    return heads / tosses if by_luck < chance else 0.0


def _accuracy_despite_flips(one: _Cues, other: _Cues) -> float:
    """How well colour, size or symmetric shape tells the classes apart, as it does two knights."""
    return max(
        (_nearer_own_mean(ours, theirs) + _nearer_own_mean(theirs, ours)) / 2
        for ours, theirs in zip(one.kept_by_flip, other.kept_by_flip, strict=True)
    )


def _nearer_own_mean(ours: Array, theirs: Array) -> float:
    """The share of `ours` nearer their own mean, taken without each one's likely copies."""
    distances = np.square(ours[:, None] - ours).sum(axis=2)
    # Copies are among the nearest quarter.
    our_means = ours[distances.argsort(axis=1, kind="stable")[:, len(ours) // 4 :]].mean(axis=1)
    to_own, to_other = (np.square(ours - mean).sum(axis=1) for mean in (our_means, theirs.mean(0)))
    return float((to_own < to_other).mean())
