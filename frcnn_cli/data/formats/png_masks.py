"""Instance masks as pictures, with no other labels: each value or colour is one object."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from frcnn_cli.console import track
from frcnn_cli.data.formats.lists import split_up
from frcnn_cli.data.formats.mask_classes import ClassList
from frcnn_cli.data.labels import UNNAMED, RawImage, RawLabels, RawObject, Reading
from frcnn_cli.data.mask_repairs import in_proportion
from frcnn_cli.data.mask_store import MaskCollector
from frcnn_cli.data.media.images import Size, read_header
from frcnn_cli.data.media.mask_images import (
    BOUNDARY,
    MaskImage,
    Region,
    read_mask_image,
    regions_of,
)
from frcnn_cli.data.pairing.masks import LOSSLESS, find_masks, marks_classes, pair_masks
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array
from frcnn_cli.machine import usable_cores
from frcnn_cli.parallel import ordered_map

SPLIT_UP = "masks of one value, in which each connected part is taken for an object"
BORDERS = f"masks whose value {BOUNDARY} is taken for a border, and no object"


class _Mask(NamedTuple):
    path: str
    size: Size
    objects: dict[int, RawObject]
    """By value."""
    parts: list[RawObject]
    """The connected parts, if there is only one value."""
    has_background: bool


def read(tree: Tree) -> Reading | None:
    found, photos = find_masks(tree)
    pairs = pair_masks(tree, found, photos)
    if not any(pairs.values()):
        return None
    reading, by_photo = Reading({}), defaultdict(list)
    for mask in _instance_masks(tree, found, reading):
        by_photo[pairs[mask] or mask].append(mask)
    for photo, own in by_photo.items():
        if len(set(map(folder_of, own))) > 1:
            raise FrcnnError(f"{own[0]} and {own[-1]} are both masks of {photo}; remove one.")
        reading.support += own[1:]
    classes, class_masks = ClassList(tree, reading), _class_masks(tree, pairs, reading)
    name = UNNAMED if class_masks else classes.only_class(tree, reading)
    reading.support += class_masks.values()

    def namer(path: str, picture: MaskImage, regions: list[Region]) -> list[str]:
        if path in class_masks:
            return classes.classes_under(picture, regions, class_masks[path])
        return [name] * len(regions)

    collector = MaskCollector()
    masks = _read_masks([mask for own in by_photo.values() for mask in own], namer, collector)
    whole = _gather(
        {photo: [masks[path] for path in own] for photo, own in by_photo.items()}, reading
    )
    split_up(tree, replace(whole, mask_stores=collector.stores()), list(by_photo), reading)
    return reading


def _gather(by_photo: dict[str, list[_Mask]], reading: Reading) -> RawLabels:
    """A mask that has no photo stands under its own path."""
    # Where a photo has several files, each is one object.
    is_binary = all(len(own) == 1 and len(own[0].objects) <= 1 for own in by_photo.values())
    is_numbered = any(1 in mask.objects for own in by_photo.values() for mask in own)
    images, objects = list[RawImage](), list[RawObject]()
    for photo, own in by_photo.items():
        is_there, size = photo != own[0].path, None
        for mask in own:
            size = _frame(mask, photo) if is_there else mask.size
            scale = np.tile(np.divide(size, mask.size), 2)
            objects += [
                each._replace(image=len(images), box=tuple((scale * each.box).tolist()))
                for each in _objects(mask, is_binary, is_numbered, reading)
            ]
        path = photo if is_there else f"of the name {split_name(photo)[0]}"
        images.append(RawImage("", path, own[0].path, size, found=is_there))
    return RawLabels.gather(images, objects)


def _instance_masks(tree: Tree, found: list[str], reading: Reading) -> list[str]:
    reasons = {
        path: "masks of classes, which do not tell objects apart"
        if marks_classes(tree, path)
        else "masks in a lossy format, which blurs their values"
        for path in found
        if marks_classes(tree, path) or split_name(path)[1] not in LOSSLESS
    }
    if len(reasons) == len(found):
        raise FrcnnError(
            f"{tree.root} holds only {reasons[found[0]]}, such as {found[0]}. Give PNG files "
            "with a value for each object."
        )
    reading.unused |= reasons
    return [path for path in found if path not in reasons]


def _class_masks(tree: Tree, pairs: dict[str, str | None], reading: Reading) -> dict[str, str]:
    """By instance mask, if each of those that has a photo has one."""
    by_photo = {
        photo: mask
        for mask, photo in pairs.items()
        if photo and marks_classes(tree, mask) and split_name(mask)[1] in LOSSLESS
    }
    photos = {mask: photo for mask, photo in pairs.items() if photo and mask not in reading.unused}
    if not by_photo.keys() >= set(photos.values()):
        return {}
    return {mask: by_photo[photo] for mask, photo in photos.items()}


def _read_masks(
    paths: list[str],
    namer: Callable[[str, MaskImage, list[Region]], list[str]],
    collector: MaskCollector,
) -> dict[str, _Mask]:
    def look(path: str) -> tuple[Size, dict[int, Region], list[tuple[str, Region]]]:
        picture = read_mask_image(Path(path))
        regions = [*picture.regions.values(), *_parts(picture, Path(path))]
        named = zip(namer(path, picture, regions), regions, strict=True)
        return picture.size, picture.regions, list(named)

    masks, looks = {}, ordered_map(look, paths, usable_cores())
    for path, (size, regions, named) in zip(
        paths, track(looks, len(paths), "Reading masks"), strict=True
    ):
        objects = [
            RawObject(0, name, each.box, mask=collector.add_runs(each.counts, size))
            for name, each in named
        ]
        by_value = dict(zip(regions, objects, strict=False))
        has_background = sum(each.area for each in regions.values()) < size[0] * size[1]
        masks[path] = _Mask(path, size, by_value, objects[len(regions) :], has_background)
    if not any(mask.has_background for mask in masks.values()):
        raise FrcnnError(
            f"{paths[0]}: no mask has a pixel that is 0, black or transparent, so the background "
            "cannot be told from the objects."
        )
    return masks


def _parts(picture: MaskImage, path: Path) -> list[Region]:
    from scipy import ndimage

    _, regions, values, _ = picture
    if sum(map(_is_scattered, regions.values())) > max(len(regions) / 2, 2):
        raise FrcnnError(
            f"{path} has {len(regions):,} values, most of them in scattered pixels: it is a photo "
            "or has smoothed edges. An instance mask has one value for each object."
        )
    if len(regions) != 1:
        return []
    numbered, count = ndimage.label(values, np.ones((3, 3)))
    return list(regions_of(numbered, path).values()) if count > 1 else []


def _is_scattered(region: Region) -> bool:
    x1, y1, x2, y2 = region.box
    return region.area < 4 or region.area < min(2 * len(region.counts), (x2 - x1) * (y2 - y1) / 10)


def _objects(mask: _Mask, is_binary: bool, is_numbered: bool, reading: Reading) -> list[RawObject]:
    if is_binary and mask.parts:
        reading.notes[SPLIT_UP].append(mask.path)
        return mask.parts
    has_border = is_numbered and BOUNDARY in mask.objects and len(mask.objects) > 1
    if has_border and BOUNDARY - 1 not in mask.objects and max(mask.objects) == BOUNDARY:
        reading.notes[BORDERS].append(mask.path)
        return [each for value, each in mask.objects.items() if value != BOUNDARY]
    return list(mask.objects.values())


def _frame(mask: _Mask, photo: str) -> Size:
    """The size of the photo, upright or as it is stored, that the mask lies over."""
    try:
        size, orientation, _ = read_header(Path(photo))
    except FrcnnError:
        return mask.size  # It is listed later, with all the others that cannot be read.
    own: Array = np.array(mask.size)
    for frame in (size, size[::-1])[: 1 + (orientation in (5, 6, 7, 8))]:
        if in_proportion(np.array(frame), own):
            return frame
    raise FrcnnError(
        f"{mask.path} is {own[0]}x{own[1]} pixels, and its photo {photo} is {size[0]}x{size[1]}."
    )
