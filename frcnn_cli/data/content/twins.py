"""Finding the images that must not stand on both sides of a split."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.content.cache import remembered
from frcnn_cli.data.content.chains import connected, cut_chains
from frcnn_cli.data.content.links import find_links
from frcnn_cli.data.content.pictures import Pictures
from frcnn_cli.data.content.signature import class_codes, distance
from frcnn_cli.data.dataset import Dataset

LONGEST_CHAIN, LONGEST_PIECE = 0.75, 0.2
"""Shares of a set. A chain of frames above the first is cut into pieces up to the second."""
_EXPORTED = re.compile(r"(.+_[A-Za-z]{3,4})\.rf\.[0-9a-f]{32}\.\w+$")
_MOST_VERSIONS = 50
_WORTH_KEEPING = 10_000
_CACHE_NAME = "twins-2"
"""To be numbered anew whenever the fingerprints, or the rules for twins, change."""


def twins_between(first: Dataset, second: Dataset) -> NDArray[np.int64]:
    """Pairs `[P, 2]` of an image of `first` and a copy or near-copy of it in `second`.

    An image with many twins is paired with only a few.
    """
    if not len(first) or not len(second):
        return np.zeros((0, 2), np.int64)
    return _once(lambda: _twins_between(first, second), [first, second])


def _twins_between(first: Dataset, second: Dataset) -> NDArray[np.int64]:
    pictures = Pictures([first, second])
    ours, theirs = np.split(pictures.of_image, [len(first)])
    links = find_links(pictures, np.unique(ours), np.unique(theirs))
    links = np.concatenate([links, links[:, ::-1]])
    same = np.stack([np.unique(pictures.digests)] * 2, axis=1)
    found = [
        _spread(links, ours, theirs),
        _spread(same, pictures.digests[ours], pictures.digests[theirs]),
    ]
    keys = np.unique(np.concatenate(found) @ [len(second), 1])
    return np.stack(np.divmod(keys, len(second)), axis=1)


def _spread(links: NDArray, ours: NDArray, theirs: NDArray) -> NDArray[np.int64]:
    """From links between keys to pairs of the images that have them, covering each image."""
    links = links[np.isin(links[:, 0], ours) & np.isin(links[:, 1], theirs)]
    pairs = [np.stack([_first(ours, links[:, 0]), _first(theirs, links[:, 1])], axis=1)]
    for side, keys in enumerate((ours, theirs)):
        images = np.flatnonzero(np.isin(keys, links[:, side]))
        pairs.append(pairs[0][_first(links[:, side], keys[images])])
        pairs[-1][:, side] = images
    return np.concatenate(pairs)


def _first(values: NDArray, wanted: NDArray) -> NDArray[np.int64]:
    distinct, places = np.unique(values, return_index=True)
    return places[np.searchsorted(distinct, wanted)]


def group_twins(dataset: Dataset, largest: int | None = None) -> NDArray[np.int64]:
    """A group number for each image, from 0 and with no gaps. Twins share one.

    Only a chain of frames that takes in most of the set, or more than `largest` images, is cut.
    """
    if not len(dataset):
        return np.zeros(0, np.int64)
    limit, versions = min(largest or len(dataset), len(dataset)), _exported_together(dataset)
    return _once(lambda: _group(dataset, limit, versions), [dataset], np.array(limit), versions)


def _group(dataset: Dataset, limit: int, versions: NDArray[np.int64]) -> NDArray[np.int64]:
    pictures = Pictures([dataset])
    everything = np.arange(len(pictures))
    links = find_links(pictures, everything, everything)
    # Among many copies each finds only its like, so one of each group looks again.
    groups = connected(links, len(pictures))
    leaders = np.sort(_first(groups, np.flatnonzero(np.bincount(groups) > 2)))
    if len(leaders) > 1:
        links = np.concatenate([links, find_links(pictures, leaders, leaders)])
    versions = pictures.of_image[versions]
    relabelled = np.stack([_first(pictures.digests, pictures.digests), everything], axis=1)
    lengths = np.pad(_lengths(pictures, links), (len(versions) + len(relabelled), 0))
    links = np.sort(np.concatenate([versions, relabelled, links]))
    _, distinct = np.unique(links @ [len(pictures), 1], return_index=True)
    longest = min(limit, LONGEST_CHAIN * len(dataset))
    piece = min(limit, LONGEST_PIECE * len(dataset))
    weights = np.bincount(pictures.of_image)
    groups = cut_chains(links[distinct], lengths[distinct], weights, longest, piece)
    return np.unique(groups, return_inverse=True)[1][pictures.of_image]


def _lengths(pictures: Pictures, links: NDArray[np.int64]) -> NDArray[np.float32]:
    """How weak each link is; 0 between copies that nothing else in the set comes near."""
    lengths = distance(*pictures.signatures[links.T])
    return np.where(lengths < 0.1 * pictures.spacing.picture[links].min(axis=1), 0, lengths + 1e-3)


def _once(
    search: Callable[[], NDArray[np.int64]], datasets: Sequence[Dataset], *settings: NDArray
) -> NDArray[np.int64]:
    """The result of `search`, which for large sets is kept until an image or a box changes."""
    if sum(map(len, datasets)) < _WORTH_KEEPING:
        return search()
    inputs = list(settings)
    for each in datasets:
        inputs += [each.fingerprints["digest"], each.sizes, class_codes(each)]
        inputs += [each.objects["image"], each.objects["box"]]
    return remembered(_CACHE_NAME, inputs, search)


def _exported_together(dataset: Dataset) -> NDArray[np.int64]:
    """Pairs that Roboflow's names give as versions of one photo, however much it changed them."""
    versions: dict[str, list[int]] = {}
    for image, path in enumerate(dataset.paths.tolist()):
        if ".rf." in path and (named := _EXPORTED.match(path)):
            versions.setdefault(named[1], []).append(image)
    few = (images for images in versions.values() if len(images) <= _MOST_VERSIONS)
    return np.array([(each[0], other) for each in few for other in each], np.int64).reshape(-1, 2)
