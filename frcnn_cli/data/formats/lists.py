"""Splits that come from lists of names, such as `train.txt`, or else from folders."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from frcnn_cli.data.folder_names import WHOLE, split_named
from frcnn_cli.data.labels import RawLabels, Reading
from frcnn_cli.data.pairing.by_name import Mention, find_mentioned
from frcnn_cli.data.text import read_lines
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

LEAST_LISTED = 0.8
"""Lists that lie loose in a folder and cover less of it are left over from an earlier state."""
UNLISTED, IN_NO_SPLIT = "unlisted", "in none of the listed splits"
SEGMENTATION = "segmentation-"
"""Starts the names of the lists in `ImageSets/Segmentation`, which hold the images with masks."""


def read_lists(
    tree: Tree, lists: Sequence[str], files: list[str], reading: Reading, strict: bool = True
) -> list[list[str]]:
    """The ones of `files` that each list names. Unless `strict`, missing ones are passed over."""
    lines = [(path, *line) for path in lists for line in read_lines(Path(path))]
    found, notes = find_mentioned(
        tree,
        files,
        [Mention(name, path, split_named(split_name(path)[0])) for path, _, name in lines],
    )
    listed: dict[str, list[str]] = {path: [] for path in lists}
    for (path, number, name), file in zip(lines, found, strict=True):
        if file:
            listed[path].append(file)
        elif strict:
            kind = "the image" if files is tree.images else "the label file of"
            raise FrcnnError(f"{path}, line {number}: {kind} {name} is missing")
    reading.note(notes)
    return [listed[path] for path in lists]


def split_up(tree: Tree, whole: RawLabels, files: list[str], reading: Reading) -> None:
    """Give `reading` its splits. `files` holds what a list would name for each of the images."""
    members = _listed(tree, files, reading)
    if not members:
        for at, image in enumerate(whole.images):
            split = tree.split_of(image.label_file or "") or tree.split_of(image.path)
            members[split or WHOLE].append(at)
    for split, images in members.items():
        part = whole.select(images) if images != list(range(len(files))) else whole
        reading.splits[split] = part.with_ids(tree.ids([files[at] for at in dict.fromkeys(images)]))


def add_segmentation_splits(
    tree: Tree, whole: RawLabels, files: list[str], reading: Reading
) -> None:
    """A devkit's lists of the images with masks, which only `--split` chooses."""
    lists = [
        path
        for path in tree.files(".txt")
        if path.lower().split(os.sep)[-3:-1] == ["imagesets", "segmentation"]
        and split_named(split_name(path)[0])
    ]
    if len(set(map(folder_of, lists))) != 1:
        return
    places = {file: at for at, file in enumerate(files)}
    listed = read_lists(tree, lists, files, Reading({}), strict=False)
    for path, own in zip(lists, listed, strict=True):
        if own := list(dict.fromkeys(own)):
            part = whole.select([places[file] for file in own]).with_ids(tree.ids(own))
            reading.splits[f"{SEGMENTATION}{split_named(split_name(path)[0])}"] = part
            reading.support.append(path)


def _listed(tree: Tree, files: list[str], reading: Reading) -> dict[str, list[int]]:
    members: dict[str, list[int]] = defaultdict(list)
    used = {*reading.support, *reading.unused, *files}
    named = [
        path for path in tree.files(".txt") if split_named(split_name(path)[0]) and path not in used
    ]
    in_kit = [path for path in named if Path(path).parent.name.lower() in ("main", "imagesets")]
    lists = in_kit or [path for path in named if "imagesets" not in path.lower()]
    kits = sorted(set(map(folder_of, lists)))
    if len(kits) > 1 and in_kit:
        raise FrcnnError(
            f"{tree.root} holds several datasets ({', '.join(kits)}); give each as a --dataset."
        )
    if len(kits) != 1:
        return members
    trial, places = Reading({}), {file: at for at, file in enumerate(files)}
    listed = read_lists(tree, lists, files, trial, strict=bool(in_kit))
    covered = {places.get(file) for each in listed for file in each} - {None}
    if not in_kit and len(covered) < LEAST_LISTED * len(files):
        reading.unused |= dict.fromkeys(lists, "split lists that cover too few of the images")
        return members
    for path, each in zip(lists, listed, strict=True):
        members[str(split_named(split_name(path)[0]))] += [
            places[file] for file in each if file in places
        ]
    members[UNLISTED] = [at for at in range(len(files)) if at not in covered]
    reading.support += lists
    reading.note(trial.notes)
    return {split: images for split, images in members.items() if images}
