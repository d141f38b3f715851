"""YOLO text labels, with a `data.yaml` or as bare folders."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.folder_names import holds_images
from frcnn_cli.data.formats.lists import UNLISTED, read_lists, split_up
from frcnn_cli.data.formats.yolo_rows import looks_like_rows, read_rows
from frcnn_cli.data.formats.yolo_yaml import Description, describes_a_dataset, read_description
from frcnn_cli.data.labels import RawImage, RawLabels, Reading
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.pairing.by_stem import pair_by_stem
from frcnn_cli.data.pairing.index import stem_key
from frcnn_cli.data.repairs import some_of
from frcnn_cli.data.text import read_lines
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

ORPHANS = "label files whose image is missing"
DOUBTFUL = "images whose label file may be a namesake in another folder"
_NAME_FILES = ("classes", "labels", "_classes")


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    """As the `named` file describes it, or else as the tree's own does, if it has one."""
    file = named or _find_description(tree)
    if not (file or any(map(looks_like_rows, tree.files(".txt")))):
        return None
    reading = Reading({})
    description = _describe(tree, file, reading) if file else _bare(tree, reading)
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

    # An image with no label file is background where its neighbours or its split have labels.
    folders = set(map(folder_of, label_files))
    members = {
        split: paths
        for split, paths in members.items()
        if any(path in label_files for path in paths)
    }
    described = {path for paths in members.values() for path in paths}
    paths = [
        path
        for path in sorted(tree.images, key=lambda path: path.split(os.sep))
        if path in label_files
        or ((path in described or folder_of(path) in folders) and not is_our_picture(path))
    ]
    doubtful = _perhaps_labelled(tree, [path for path in paths if path not in label_files], orphans)
    reading.unused |= dict.fromkeys(doubtful, DOUBTFUL)
    paths = [path for path in paths if path not in doubtful]
    whole = _read_labels(paths, label_files, description)
    # Where all the splits lead to the same images, the label files' folders may still part them.
    are_one = len(members) > 1 and len(set(map(frozenset, members.values()))) == 1
    if not members or (are_one and len(set(map(tree.split_of, label_files.values()))) > 1):
        split_up(tree, whole, paths, reading)
        return reading
    rest = [path for path in paths if path not in described]
    if "test" not in members:  # Roboflow's older files leave out a test folder that is there.
        members["test"] = [path for path in rest if tree.split_of(path) == "test"]
    members[UNLISTED] = [
        path for path in rest if "test" in description.places or tree.split_of(path) != "test"
    ]
    places = {path: at for at, path in enumerate(paths)}
    for split, own in members.items():
        if len((part := whole.select([places[path] for path in own if path in places])).images):
            reading.splits[split] = part.with_ids(tree.ids([image.path for image in part.images]))
    return reading


def _perhaps_labelled(tree: Tree, unlabelled: list[str], orphans: list[str]) -> set[str]:
    """Those that an orphan may belong to, where the set's names are unique: no safe background."""
    lost = {stem_key(path) for path in orphans if os.path.getsize(path)}
    if not lost or len(set(map(stem_key, tree.images))) < len(tree.images):
        return set()
    return {path for path in unlabelled if stem_key(path) in lost}


def _find_description(tree: Tree) -> Path | None:
    found = list(filter(describes_a_dataset, tree.files(".yaml", ".yml")))
    found = [path for path in found if split_name(path)[0] == "data"] or found
    meanings = ((folder_of(path), read_description(Path(path), None)) for path in found)
    if len(found) > 1 and len(set(map(repr, meanings))) > 1:
        raise FrcnnError(
            f"{', '.join(found)} each describe a dataset; give one or more as --dataset."
        )
    return Path(found[0]) if found else None


def _describe(tree: Tree, file: Path, reading: Reading) -> Description:
    description = read_description(file, None if tree.has_own_images else tree.image_root)
    if "train" in description.lost and not tree.image_root:
        raise FrcnnError(f"{file}: cannot find the training images, {description.lost['train']}")
    for split, stated in description.lost.items():
        reading.notes["splits whose images are not there"].append(f"{file} ({split}: {stated})")
    reading.support.append(str(file))
    # A list of names beside it says the same again, for labelling tools.
    for path in _name_files(tree):
        if _names_in(path) == description.names:
            reading.support.append(path)
        elif not (description.places or Path(path).is_relative_to(file.parent)):
            raise _lists_differ([str(file), path])
    return description


def _name_files(tree: Tree) -> list[str]:
    plain = [path for path in tree.files(".txt") if class_key(split_name(path)[0]) in _NAME_FILES]
    return [path for path in plain if not looks_like_rows(path)] + tree.files(".names", ".labels")


def _names_in(path: str) -> list[str]:
    return [line for _, line in read_lines(Path(path))]


def _bare(tree: Tree, reading: Reading) -> Description:
    reading.support += (files := _name_files(tree))
    lists = {tuple(_names_in(path)) for path in files}
    longest = max(lists, key=len, default=())  # labelImg adds each new class at the end.
    if any(names != longest[: len(names)] for names in lists):
        raise _lists_differ(files)
    return Description(list(longest))


def _lists_differ(files: list[str]) -> FrcnnError:
    return FrcnnError(
        f"{some_of(files)} list the classes differently. Give each one's folder as a --dataset, "
        "or remove the list that does not apply."
    )


def _members(tree: Tree, description: Description, reading: Reading) -> dict[str, list[str]]:
    """The images of each split that the description gives. The tree grows to hold them all."""
    members: dict[str, list[str]] = {split: [] for split in description.places}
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
    objects = read_rows(files, len(description.names), description.task)
    images = [RawImage("", path, file) for path, file in zip(paths, files, strict=True)]
    labels = RawLabels(images, description.names, objects, relative=True)
    if description.names:
        return replace(labels, category_ids=list(map(str, range(len(description.names)))))
    numbers, objects["label"] = np.unique(objects["label"], return_inverse=True)
    return replace(labels, names=list(map(str, numbers)), category_ids=list(map(str, numbers)))
