"""The checks and repairs that all label formats share, on the way from labels to a dataset."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.content.survey import survey
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.labels import RawLabels
from frcnn_cli.data.mask_repairs import (
    ROTATED,
    are_rectangles,
    are_upright_rectangles,
    in_proportion,
    place_masks,
    quadrilaterals,
)
from frcnn_cli.data.mask_store import NONE
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array

EDGE_TOLERANCE = 1.0
"""Tools disagree by a pixel on where an image starts, so such clipping is not reported."""
UNKNOWN_SIDE = 2**31

Report = Callable[[str, NDArray[np.bool_]], None]
"""Takes a kind of repair, and a mask over the images that it was made in."""


def build_dataset(
    raw: RawLabels, classes: tuple[str, ...], decode: bool
) -> tuple[Dataset, dict[str, str]]:
    """The dataset; and by path, what is wrong with each image that is missing or unreadable."""
    repairs: dict[str, list[str]] = defaultdict(list)
    labels = _labels_of_names(raw, classes, repairs)
    objects = raw.objects.take(np.argsort(raw.objects["image"], kind="stable"))
    objects["label"] = labels[objects["label"]]
    boxes, owners = objects["box"].copy(), objects["image"].copy()

    def report(repair: str, images: Array) -> None:
        for image in np.flatnonzero(images) if images.dtype == bool else images:
            repairs[repair].append(raw.images[image].origin)

    for image in owners[~np.isfinite(boxes).all(axis=1)]:
        raise FrcnnError(f"{raw.images[image].origin}: a box coordinate is not a finite number")
    low, high = boxes[:, :2].copy(), boxes[:, 2:].copy()
    report("swapped corners put in order", owners[(low > high).any(axis=1)])
    empty = (low == high).any(axis=1)
    boxes[:, :2], boxes[:, 2:] = np.minimum(low, high) - raw.inclusive, np.maximum(low, high)

    facts, problems = _survey(raw, decode)
    stated = np.array([image.stated_size or (0, 0) for image in raw.images], np.int64).reshape(
        -1, 2
    )
    sizes = np.where(
        facts["readable"][:, None], facts["size"], np.where(stated, stated, UNKNOWN_SIDE)
    )
    corners = np.tile(sizes, 2)[owners]
    stored = _stored_frames(sizes, stated, facts["orientation"], report)
    if raw.relative:
        boxes *= corners
        place_masks(objects, sizes, np.ones_like(sizes), np.zeros_like(stored), report)
    else:
        stated = np.where(stored[:, None], sizes, stated)
        _turn_upright(boxes, stored[owners], corners)
        growth = _growth_since_labelling(raw, boxes, owners, sizes, stated, report)
        boxes *= np.tile(growth, 2)[owners]
        objects["area"] *= growth.prod(axis=1)[owners]
        place_masks(objects, sizes, (sizes / growth).round().clip(max=2**31 - 1), stored, report)
    if raw.may_be_rotated_boxes and _are_rotated_boxes(objects, raw, sizes):
        report(ROTATED, owners[objects["mask"]["form"] != NONE])
        objects["mask"]["form"] = NONE

    clipped = boxes.clip(0, corners)
    empty |= (clipped[:, :2] >= clipped[:, 2:]).any(axis=1)
    report(
        "boxes clipped to the image",
        owners[(abs(clipped - boxes) > EDGE_TOLERANCE).any(1) & ~empty],
    )
    report("boxes with no area dropped", owners[empty])
    objects["box"] = clipped
    box_areas = (clipped[:, 2:] - clipped[:, :2]).prod(axis=1)
    objects["area"] = np.where(objects["area"] > 0, objects["area"], box_areas)
    dataset = Dataset(
        classes=classes,
        ids=np.array([image.id for image in raw.images], dtype=str),
        paths=np.array([image.path for image in raw.images], dtype=str),
        sizes=sizes,
        objects=objects.compress(~empty) if empty.any() else objects,
        category_ids=_category_ids(raw, labels),
        repairs=dict(repairs),
        fingerprints=facts,
        mask_stores=raw.mask_stores,
    )
    return dataset, problems


def _are_rotated_boxes(objects: NDArray[np.void], raw: RawLabels, sizes: Array) -> bool:
    masked = objects.compress(objects["mask"]["form"] != NONE)
    corners = quadrilaterals(masked, raw.mask_stores, sizes)
    return corners is not None and not are_upright_rectangles(corners) and are_rectangles(corners)


def _survey(raw: RawLabels, decode: bool) -> tuple[NDArray[np.void], dict[str, str]]:
    there = [image.path for image in raw.images if image.found]
    surveyed, problems = survey(there, decode)
    facts = np.zeros(len(raw.images), surveyed.dtype)
    surveyed["readable"] = [path not in problems for path in there]
    facts[np.array([image.found for image in raw.images], bool)] = surveyed
    missing = (image for image in raw.images if not image.found)
    return facts, {
        each.path: f"{each.origin}: its image {each.path} is missing" for each in missing
    } | problems


def _labels_of_names(
    raw: RawLabels, classes: tuple[str, ...], repairs: dict[str, list[str]]
) -> Array:
    labels = np.array(match_classes(raw.names, classes), dtype=np.int64)
    for used in np.flatnonzero(np.bincount(raw.objects["label"])):
        if (name := raw.names[used]).strip() != classes[labels[used]]:
            repairs["class spellings merged"].append(f"{name!r} = {classes[labels[used]]!r}")
    return labels


def _category_ids(raw: RawLabels, labels: Array) -> dict[str, int]:
    """Where two ids name one class, the one with more boxes comes first."""
    uses = np.bincount(raw.objects["label"], minlength=len(raw.names))
    order = sorted(range(len(raw.category_ids)), key=lambda name: (labels[name], -uses[name]))
    return {raw.category_ids[name]: int(labels[name]) for name in order}


def _stored_frames(sizes: Array, stated: Array, orientations: Array, report: Report) -> Array:
    """Each image's EXIF orientation if its labels are in the stored frame, else 0."""
    sideways = np.isin(orientations, (5, 6, 7, 8)) & (sizes[:, 0] != sizes[:, 1])
    stored = sideways & (stated == sizes[:, ::-1]).all(axis=1)
    upright = sideways & (stated == sizes).all(axis=1)
    report("labels of rotated photos turned upright", stored)
    report(
        "labels of rotated photos taken to be upright",
        np.isin(orientations, range(2, 9)) & ~stored & ~upright,
    )
    return np.where(stored, orientations, 0)


def _turn_upright(boxes: Array, orientations: Array, corners: Array) -> None:
    boxes[orientations > 0] = boxes[orientations > 0][:, [1, 0, 3, 2]]
    for axis, mirrored in ((0, (6, 7)), (1, (7, 8))):
        rows = np.isin(orientations, mirrored)
        boxes[rows, axis::2] = corners[rows, axis::2] - boxes[rows, axis::2][:, ::-1]


def _growth_since_labelling(
    raw: RawLabels, boxes: Array, owners: Array, sizes: Array, stated: Array, report: Report
) -> Array:
    """How much each image was resized after it was labelled: `[N, 2]`, and 1 for most.

    A stated size that differs from the image's is either wrong, or the size that the labelling
    tool saw. The boxes tell which: their frame is the smaller one, unless they overflow it.
    """
    growth, differs = np.ones(sizes.shape), (stated != sizes).any(axis=1) & stated.all(axis=1)
    if not differs.any():
        return growth
    reach = np.zeros(sizes.shape)
    np.maximum.at(reach, owners, boxes[:, 2:])
    past_image, past_stated = (
        (reach > 1.02 * frame + EDGE_TOLERANCE).any(axis=1) for frame in (sizes, stated)
    )
    swapped = differs & (stated == sizes[:, ::-1]).all(axis=1)
    for image in np.flatnonzero(swapped & past_image & ~past_stated):
        raise FrcnnError(
            f"{raw.images[image].origin}: its boxes are for {'x'.join(map(str, stated[image]))} "
            f"pixels, and its image is {'x'.join(map(str, sizes[image]))}. Was it rotated "
            "after labelling?"
        )
    factors = sizes / np.maximum(stated, 1)
    scales = np.where(in_proportion(sizes, stated), factors[:, 0].round(2), 0)
    resized = np.zeros(len(sizes), bool)
    for scale in np.unique(scales[differs & ~swapped]):
        alike = differs & ~swapped & (scales == scale)
        labelled = alike & reach.any(axis=1)
        overflowing = (alike & past_image & ~past_stated).sum()
        is_enlarged = (factors[alike] >= 1).all() and labelled.sum() >= (1 if scale else 5)
        # A stretch is rarer than a wrong size, so one image's word is not enough for it.
        if (overflowing >= (1 if scale else 2) or is_enlarged) and np.mean(
            past_stated, where=alike
        ) < 0.1:
            resized |= alike
    report("boxes scaled to images that were resized after labelling", resized)
    report("wrong stated sizes replaced by the image's", differs & ~resized)
    growth[resized] = factors[resized]
    return growth


def some_of(places: Sequence[str], examples: int | None = 3) -> str:
    """The first few, and how many more."""
    distinct = list(dict.fromkeys(places))
    shown = distinct[:examples]
    return ", ".join(shown) + (
        f" and {len(distinct) - len(shown):,} more" if distinct != shown else ""
    )


def describe(title: str, kinds: Mapping[str, Sequence[str]], examples: int | None = 3) -> list[str]:
    """A line for each kind of repair or reason for disuse, with paths from the current folder."""
    here = re.compile(rf"(?<!\S){re.escape(os.getcwd() + os.sep)}")
    return [
        f"{title}: {kind} ({len(places):,}): {here.sub('', some_of(places, examples))}"
        for kind, places in kinds.items()
        if places
    ]
