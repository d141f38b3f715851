"""Which pictures are instance masks, and the photo that each belongs to."""

import re
from collections import defaultdict
from itertools import product

from frcnn_cli.data.folder_names import Folders, are_rivals, holds_labels, signature, words
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.pairing.index import MASK_ENDING, stem_key
from frcnn_cli.data.pairing.moves import move_between
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm")
_MASK_WORDS = frozenset(
    ["mask", "masks", "seg", "segmentation", "segmentations", "instance", "instances", "gt"]
)
_BY_CLASS = frozenset(["class", "classes", "semantic"])


def find_masks(tree: Tree) -> tuple[list[str], list[str]]:
    """The masks, and the photos. A word that is in all their folders marks neither."""
    pictures = tree.images
    folders = {folder_of(path): tree.folders(path) for path in pictures}
    common = set.intersection(*map(set, folders.values())) if folders else set()
    marked = {
        folder
        for folder, names in folders.items()
        if any(holds_labels(name) or _MASK_WORDS & {*words(name)} for name in {*names} - common)
    }
    masks = {path for path in pictures if folder_of(path) in marked}
    masks.update(path for path in pictures if MASK_ENDING.search(stem_key(path)))
    if not masks:  # Then `a.png` beside `a.jpg` may be one.
        lossy = {_place(path) for path in pictures if split_name(path)[1] not in LOSSLESS}
        masks = {p for p in pictures if split_name(p)[1] == ".png" and _place(p) in lossy}
    photos = [path for path in pictures if path not in masks and not is_our_picture(path)]
    return [path for path in pictures if path in masks], photos


def _place(path: str) -> tuple[str, str]:
    return folder_of(path), stem_key(path)


def marks_classes(tree: Tree, mask: str) -> bool:
    """As in VOC's `SegmentationClass`, where a value is a class and not an object."""
    return any(_BY_CLASS & {*words(name)} for name in tree.folders(mask)[-2:])


def pair_masks(tree: Tree, masks: list[str], photos: list[str]) -> dict[str, str | None]:
    """Each mask's photo, or None."""
    by_stem: dict[str, dict[Folders, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in photos:
        by_stem[stem_key(path)][_signature(tree.folders(path))].append(path)
    return {mask: _photo_of(tree, mask, by_stem) for mask in masks}


def _signature(folders: Folders) -> Folders:
    plain = (" ".join(word for word in words(name) if word not in _MASK_WORDS) for name in folders)
    return signature(tuple(plain))


def _photo_of(tree: Tree, mask: str, by_stem: dict[str, dict[Folders, list[str]]]) -> str | None:
    stem, folders = stem_key(mask), tree.folders(mask)
    bare = MASK_ENDING.sub("", stem)
    # A file for each object lies in `masks/PHOTO/` or in `PHOTO/masks/`.
    names = [bare, re.sub("^masks?[-_ ]", "", stem), *(stem_key(f"{n}.") for n in folders[:-3:-1])]
    namesakes, own = next((by_stem[n] for n in names if n in by_stem), {}), _signature(folders)
    found = namesakes.get(own) or [
        path
        for theirs, paths in namesakes.items()
        if not any(are_rivals(*pair) for pair in product(*move_between(own, theirs)))
        for path in paths
    ]
    if len(found) > 1:
        raise FrcnnError(
            f"{mask}: cannot tell whether it is the mask of {found[0]} or {found[1]}. Remove one, "
            "or lay out the masks' folders as the photos' are."
        )
    return found[0] if found else None
