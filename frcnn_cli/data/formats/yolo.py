"""YOLO text labels, with a `data.yaml` or as bare folders."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from frcnn_cli.data.folder_names import Folders, holds_images, split_in
from frcnn_cli.data.formats.lists import IN_NO_SPLIT, read_lists, split_up
from frcnn_cli.data.formats.yolo_classes import describe, describe_bare, find_description
from frcnn_cli.data.formats.yolo_rows import looks_like_rows, read_rows
from frcnn_cli.data.formats.yolo_yaml import Description
from frcnn_cli.data.labels import RawImage, RawLabels, Reading
from frcnn_cli.data.mask_repairs import ROTATED
from frcnn_cli.data.mask_store import NONE, MaskCollector
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.pairing.by_stem import pair_by_stem
from frcnn_cli.data.pairing.index import Index, stem_key
from frcnn_cli.data.tree import Tree, folder_of
from frcnn_cli.errors import FrcnnError

Members = dict[str, list[str]]
"""The images of each split."""
ORPHANS = "label files whose image is missing"
DOUBTFUL = "images whose label file may be a namesake in another folder"


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    """As the `named` file describes it, or else as the tree's own does, if it has one."""
    file = named or find_description(tree)
    if not (file or any(map(looks_like_rows, tree.files(".txt")))):
        return None
    reading = Reading({})
    description = describe(tree, file, reading) if file else describe_bare(tree, reading)
    members = _members(tree, description, reading)
    label_files = _pair(tree, reading)
    orphans = [path for path, reason in reading.unused.items() if reason == ORPHANS]
    if not label_files:
        if orphans:
            raise FrcnnError(
                f"No YOLO label file, such as {orphans[0]}, has an image. --images DIR says "
                "where those are."
            )
        return None

    members = {
        split: own for split, own in members.items() if not label_files.keys().isdisjoint(own)
    }
    # Where all the splits lead to the same images, the label files' folders may still part them.
    are_one = len(members) > 1 and len(set(map(frozenset, members.values()))) == 1
    if are_one and len(set(map(tree.split_of, label_files.values()))) > 1:
        members = {}
    if members and "test" not in description.places:
        members["test"] = _unstated_test(tree, members, label_files)
    paths = _images_to_read(tree, members, label_files, orphans, reading)
    whole = _read_labels(paths, label_files, description)
    if description.task == "obb":
        turned = whole.objects["image"][whole.objects["mask"]["form"] != NONE]
        reading.notes[ROTATED] += (whole.images[at].origin for at in turned)
        whole.objects["mask"]["form"] = NONE
    if not members:
        split_up(tree, whole, paths, reading)
    places = {path: at for at, path in enumerate(paths)}
    for split, own in members.items():
        if len((part := whole.select([places[path] for path in own if path in places])).images):
            reading.splits[split] = part.with_ids(tree.ids([image.path for image in part.images]))
    return reading


def _unstated_test(tree: Tree, members: Members, label_files: dict[str, str]) -> list[str]:
    """Roboflow's older files leave out a test folder that stands beside the other splits'."""

    def around_split(path: str) -> Folders:
        return tuple(name for name in tree.folders(path) if not split_in(name))

    described = {path for own in members.values() for path in own}
    homes = {around_split(own[0]) for own in members.values()}
    labelled = set(map(folder_of, label_files))
    return [
        path
        for path in tree.images
        if path not in described
        and tree.split_of(path) == "test"
        and folder_of(path) in labelled
        and around_split(path) in homes
    ]


def _images_to_read(
    tree: Tree, members: Members, label_files: dict[str, str], orphans: list[str], reading: Reading
) -> list[str]:
    """An image with no label file is background where its split or its neighbours have labels."""
    folders = set(map(folder_of, label_files))
    wanted = {path for own in members.values() for path in own} or {
        path for path in tree.images if folder_of(path) in folders
    }
    for path in label_files.keys() - wanted:  # Perhaps another set's, with other classes.
        reading.unused |= dict.fromkeys((path, label_files[path]), IN_NO_SPLIT)
    unlabelled = [path for path in wanted if path not in label_files]
    doubtful = _perhaps_labelled(tree, unlabelled, orphans)
    reading.unused |= dict.fromkeys(doubtful, DOUBTFUL)
    masks = filter(Index(tree, tree.images).may_be_mask, unlabelled)
    wanted -= {*doubtful, *masks, *filter(is_our_picture, unlabelled)}
    return sorted(wanted, key=lambda path: path.split(os.sep))


def _perhaps_labelled(tree: Tree, unlabelled: list[str], orphans: list[str]) -> set[str]:
    """Those that an orphan may belong to, where the set's names are unique: no safe background."""
    lost = {stem_key(path) for path in orphans if os.path.getsize(path)}
    if not lost or len(set(map(stem_key, tree.images))) < len(tree.images):
        return set()
    return {path for path in unlabelled if stem_key(path) in lost}


def _members(tree: Tree, description: Description, reading: Reading) -> Members:
    """The images of each split that the description gives. The tree grows to hold them all."""
    members: Members = {split: [] for split in description.places}
    for split, places in description.places.items():
        lists = [str(place) for place in places if not place.is_dir()]
        reading.support += lists
        members[split] += (
            path for each in read_lists(tree, lists, tree.images, reading) for path in each
        )
        for folder in sorted({*places, *map(Path, set(map(folder_of, members[split])))}):
            if folder.is_dir():
                _take_in(tree, folder)
        starts = tuple(os.path.join(tree.as_walked(place), "") for place in places)
        members[split] += (path for path in tree.images if path.startswith(starts))
    return members


def _take_in(tree: Tree, folder: Path) -> None:
    """A folder of images outside the tree, with its twin in which `images` is `labels`."""
    if any(root and folder.is_relative_to(root) for root in (tree.root, tree.image_root)):
        return
    tree.add(folder, Path(folder.anchor))
    for place in (folder, *folder.parents):
        if holds_images(place.name):
            twins = (
                place.with_name(name) / folder.relative_to(place) for name in ("labels", "Labels")
            )
            for twin in filter(Path.is_dir, twins):
                tree.add(twin, Path(folder.anchor))
            return


def _pair(tree: Tree, reading: Reading) -> dict[str, str]:
    """Each labelled image's file."""
    support = set(reading.support)
    files = [path for path in tree.files(".txt") if path not in support]
    pairs = pair_by_stem(tree, dict.fromkeys(files, ""))
    unpaired = (path for path in files if path not in pairs.images)
    orphans = [path for path in unpaired if looks_like_rows(path) or not os.path.getsize(path)]
    reading.unused |= dict.fromkeys(orphans, ORPHANS) | pairs.unused()
    reading.note(pairs.notes)
    return {image: file for file, image in pairs.images.items()}


def _read_labels(
    paths: list[str], label_files: dict[str, str], description: Description
) -> RawLabels:
    files = [label_files.get(path) for path in paths]
    masks = MaskCollector(relative=True)
    objects = read_rows(files, len(description.names), description.task, masks)
    images = [RawImage("", path, file) for path, file in zip(paths, files, strict=True)]
    labels = RawLabels(
        images,
        description.names,
        objects,
        relative=True,
        mask_stores=masks.stores(),
        may_be_rotated_boxes=description.task != "segment",
    )
    if description.names:
        return replace(labels, category_ids=list(map(str, range(len(description.names)))))
    numbers, objects["label"] = np.unique(objects["label"], return_inverse=True)
    return replace(labels, names=list(map(str, numbers)), category_ids=list(map(str, numbers)))
