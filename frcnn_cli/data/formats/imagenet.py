"""The ILSVRC layouts: `Annotations/TASK/SPLIT/…/X.xml` for `Data/TASK/SPLIT/…/X.JPEG`."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.data.formats.synsets import name_synsets
from frcnn_cli.data.formats.voc import read_files
from frcnn_cli.data.labels import RawLabels, Reading
from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.data.tree import Tree, split_name
from frcnn_cli.errors import FrcnnError

BLACKLISTED = "on the devkit's blacklist"


class Task(NamedTuple):
    folder: str
    name_files: tuple[str, ...]
    blacklist: str | None = None
    """How the name ends of the devkit's list of validation images with poor boxes."""


DETECTION = Task("DET", ("map_det.txt",))
LOCALISATION = Task(
    "CLS-LOC", ("map_clsloc.txt", "LOC_synset_mapping.txt"), "_clsloc_validation_blacklist.txt"
)


def read(task: Task, tree: Tree) -> Reading | None:
    files = defaultdict(list)
    for path in tree.files(".xml"):
        if split := _split_of(tree.folders(path), task):
            files[split].append(path)
    if not files:
        return None
    reading, texts = Reading({}), tree.files(".txt")
    named = (path for name in task.name_files for path in texts if os.path.basename(path) == name)
    name_file = next(named, None)
    reading.support += filter(None, [name_file])
    images = _images_by_stem(tree, task)
    whole = read_files([path for own in files.values() for path in own])
    whole = replace(whole, names=name_synsets(whole.names, name_file))
    members = defaultdict(list)
    for at, image in enumerate(whole.images):
        file = str(image.label_file)
        stem = split_name(file)[0]
        first, *others = images.get(stem, [None])
        if others:
            raise FrcnnError(f"{file} fits both {first} and {others[0]}; remove one.")
        whole.images[at] = image._replace(id=stem, path=first or f"{stem}.JPEG", found=bool(first))
        members[str(_split_of(tree.folders(file), task))].append(at)
    reading.splits = {split: whole.select(own) for split, own in members.items()}
    for path in texts if task.blacklist and "val" in reading.splits else ():
        if path.endswith(str(task.blacklist)):
            _leave_out_blacklisted(reading.splits["val"], path, reading)
    return reading


def _split_of(folders: tuple[str, ...], task: Task) -> str | None:
    for at, name in enumerate(folders[:-2]):
        if name == "Annotations" and folders[at + 1] == task.folder:
            return folders[at + 2] if folders[at + 2] in ("train", "val") else None
    return None


def _images_by_stem(tree: Tree, task: Task) -> dict[str, list[str]]:
    """A task's stems are unique, and many people sort its validation images into folders."""
    own = [path for path in tree.images if task.folder in tree.folders(path)]
    images = defaultdict(list)
    for path in own or (tree.images if tree.image_root else ()):
        images[split_name(path)[0]].append(path)
    return images


def _leave_out_blacklisted(validation: RawLabels, blacklist: str, reading: Reading) -> None:
    """It lists the numbers that end the images' names."""
    lines = read_lines(Path(blacklist))
    stems = {
        f"ILSVRC2012_val_{parse_number(line, f'{blacklist}, line {number}'):08.0f}"
        for number, line in lines
    }
    listed = [image for image in validation.images if image.id in stems]
    reading.support.append(blacklist)
    for image in listed:
        paths = [str(image.label_file), *[image.path] * image.found]
        reading.unused |= dict.fromkeys(paths, BLACKLISTED)
    reading.leave_out({image.path for image in listed})
