"""What the formats share that have many images in a file, each under a stated name."""

import os
from collections import defaultdict
from collections.abc import Sequence

from frcnn_cli.data.folder_names import WHOLE, assign_splits, split_in
from frcnn_cli.data.labels import RawImage, RawLabels, Reading
from frcnn_cli.data.pairing.by_name import Mention, as_path, find_mentioned
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError


def splits_of_files(tree: Tree, files: Sequence[str]) -> list[str]:
    """By each file's name, or else its folder's."""
    stems = [split_name(path)[0] for path in files]
    certain = assign_splits(stems)
    return [
        certain.get(stem)
        or tree.split_of(path)
        or (None if stem == split_name(folder_of(path) + ".")[0] else split_in(stem))
        or WHOLE
        for stem, path in zip(stems, files, strict=True)
    ]


def locate_images(tree: Tree, parts: Sequence[tuple[str, RawLabels]]) -> Reading:
    """`parts` holds each file's labels with their split. Their paths are still as stated."""
    mentions = [
        Mention(image.path, str(image.label_file), split)
        for split, part in parts
        for image in part.images
    ]
    found, notes = find_mentioned(tree, tree.images, mentions)
    paths, by_split = iter(found), defaultdict(list)
    for split, part in parts:
        part.images[:] = [
            RawImage(id, path, file, size, place)
            if path
            else RawImage(
                id,
                os.path.normpath(os.path.join(folder_of(str(file)), as_path(name))),
                file,
                size,
                place,
                False,
            )
            for (id, name, file, size, place, _), path in zip(part.images, paths, strict=False)
        ]
        by_split[split].append(part)
    for alike in by_split.values():
        _require_apart(alike)
    reading = Reading({split: RawLabels.joined(alike) for split, alike in by_split.items()})
    reading.note(notes)
    return reading


def name_by_files(tree: Tree, reading: Reading) -> Reading:
    """For the formats whose images have no ids, and may stand under several spellings."""
    for split, labels in reading.splits.items():
        labels = labels.without_repeats()
        reading.splits[split] = labels.with_ids(tree.ids([image.path for image in labels.images]))
    return reading


def _require_apart(parts: list[RawLabels]) -> None:
    """Files of one split add up, unless they are versions of the same labels."""
    owners: dict[str, str | None] = {}
    for image in (image for part in parts for image in part.images) if len(parts) > 1 else ():
        if (owner := owners.setdefault(image.path, image.label_file)) != image.label_file:
            raise FrcnnError(
                f"{owner} and {image.label_file} both label {image.path}; give one as --dataset."
            )
