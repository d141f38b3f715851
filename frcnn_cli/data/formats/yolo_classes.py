"""Which file names a YOLO set's classes: a `data.yaml`, or a plain list."""

from pathlib import Path

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.formats.yolo_rows import looks_like_rows
from frcnn_cli.data.formats.yolo_yaml import Description, describes_a_dataset, read_description
from frcnn_cli.data.labels import Reading
from frcnn_cli.data.repairs import some_of
from frcnn_cli.data.text import read_lines
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

_NAME_FILES = ("classes", "labels", "_classes")


def find_description(tree: Tree) -> Path | None:
    found = list(filter(describes_a_dataset, tree.files(".yaml", ".yml")))
    found = [path for path in found if split_name(path)[0] == "data"] or found
    meanings = ((folder_of(path), read_description(Path(path), None)) for path in found)
    if len(found) > 1 and len(set(map(repr, meanings))) > 1:
        raise FrcnnError(
            f"{', '.join(found)} each describe a dataset; give one or more as --dataset."
        )
    return Path(found[0]) if found else None


def describe(tree: Tree, file: Path, reading: Reading) -> Description:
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


def describe_bare(tree: Tree, reading: Reading) -> Description:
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
