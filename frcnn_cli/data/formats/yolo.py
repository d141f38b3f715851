"""YOLO text labels, with a `data.yaml` or as bare folders."""

import os
import re
from collections import defaultdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import yaml

from frcnn_cli.console import notice
from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.labels import LARGEST_FRACTION, RawImage, RawLabels, RawObject
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.text import parse_number, read_lines, read_text
from frcnn_cli.data.tree import WHOLE, Splits, Tree, split_named, walk_files
from frcnn_cli.errors import FrcnnError

MOST_CLASSES = 10_000

_NAME_FILES = ("classes.txt", "labels.txt", "_classes.txt")


def find_splits(tree: Tree) -> Splits:
    described = [path for path in tree.files(".yaml", ".yml") if _describes_a_dataset(path)]
    described = [path for path in described if path.stem == "data"] or described
    if len(described) > 1:
        raise FrcnnError(f"{', '.join(map(str, described))} each describe a dataset; name one.")
    return splits_of(described[0], tree) if described else _bare_splits(tree, None, False)


def _describes_a_dataset(path: Path) -> bool:
    return bool(re.search(rb"""(?im)^\W*names["']?\s*:""", path.read_bytes().replace(b"\0", b"")))


def splits_of(path: Path, tree: Tree) -> Splits:
    try:
        # Every value stays text: the class `no` is not false, nor is `010` eight.
        loaded = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise FrcnnError(f"{path}: broken YAML: {' '.join(str(error).split())}") from None
    settings = {str(k).lower(): v for k, v in loaded.items()} if isinstance(loaded, dict) else {}
    names, poses = _names(settings.get("names"), path), "kpt_shape" in settings
    splits: Splits = {}
    for key, value in settings.items():
        if (split := split_named(key)) and value not in ("", "null", "~", "None"):
            entries = value if isinstance(value, list) else [value]
            places = [
                _resolve(str(entry), str(settings.get("path", "")), path) for entry in entries
            ]
            if all(places):
                splits[split] = partial(_read_places, tree, places, names, poses)
            elif split == "train":
                raise FrcnnError(f"{path}: cannot find the training images, {value}")
            else:
                notice(f"{path}: cannot find the {split} images, {value}")
    if "train" in splits:  # A `val` that repeats `train` would validate on training images.
        repeats = [
            key
            for key, value in settings.items()
            if key != "train" and value == settings.get("train")
        ]
        splits = {
            name: read for name, read in splits.items() if name not in map(split_named, repeats)
        }
    bare = _bare_splits(tree, names, poses) if "test" not in splits else {}
    # Roboflow's older files leave out a test folder that is there.
    return ({"test": bare["test"]} if "test" in bare else {}) | splits if splits else bare


def _names(value: Any, path: Path) -> list[str]:
    if isinstance(value, dict) and all(
        key.isdecimal() and int(key) < MOST_CLASSES for key in value
    ):
        numbered = {int(key): name for key, name in value.items()}
        value = [numbered.get(n, str(n)) for n in range(max(numbered, default=-1) + 1)]
    if not (isinstance(value, list) and value and all(isinstance(name, str) for name in value)):
        raise FrcnnError(f"{path}: `names` must be a list of names, or a map from numbers to them.")
    return value


def _resolve(entry: str, base: str, description: Path) -> Path | None:
    """Exports name folders as they lay on another machine, so try ever shorter tails."""
    entry, folder = entry.replace("\\", "/"), description.parent
    parts = [part for part in f"{base}/{entry}".split("/") if part not in ("", ".", "..")]
    inside = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    # The folder beside the file comes first: `../train` may be some other dataset's.
    least = len([part for part in entry.split("/") if part not in ("", ".", "..")])
    candidates = [*inside[: len(parts) - least + 1], folder / base / entry, *inside]
    return next((Path(os.path.normpath(each)) for each in candidates if os.path.exists(each)), None)


def _read_places(tree: Tree, places: list[Any], names: list[str], poses: bool) -> RawLabels:
    images: list[Path] = []
    for place in places:
        if place.is_dir():
            images += [path for path in walk_files(place) if path.suffix.lower() in SUFFIXES]
        else:
            images += [Path(tree.find_image(line, place, None)) for _, line in read_lines(place)]
    return _read(tree, images, names, poses)


@lru_cache(maxsize=1024)
def _label_folders(image_folder: str) -> list[str]:
    folders, twins = Path(image_folder).parts, [image_folder]
    for depth in reversed(range(len(folders))):
        if folders[depth].lower() in ("images", "jpegimages", "img", "imgs"):
            before, after = folders[:depth], folders[depth + 1 :]
            twins += [os.path.join(*before, name, *after) for name in ("labels", "Labels")]
            break
    return [*twins, os.path.join(image_folder, "labels")]


def _label_file(image: Path) -> str | None:
    stems = (f"{folder}{os.sep}{image.stem}" for folder in _label_folders(os.path.dirname(image)))
    files = (stem + suffix for stem in stems for suffix in (".txt", ".TXT"))
    return next(filter(os.path.isfile, files), None)


def _bare_splits(tree: Tree, names: list[str] | None, poses: bool) -> Splits:
    if not tree.files(".txt"):
        return {}
    by_folder = defaultdict(list)
    for image in tree.images:
        by_folder[os.path.dirname(image)].append(image)
    labelled = {folder for folder, images in by_folder.items() if any(map(_label_file, images))}
    if names is None and labelled:
        listings = [path for path in tree.files(".txt") if class_key(path.name) in _NAME_FILES]
        listings += tree.files(".names", ".labels")
        lists = {tuple(line for _, line in read_lines(path)) for path in listings}
        if len(lists) > 1:
            raise FrcnnError(f"{', '.join(map(str, listings))} list the classes differently.")
        names = list(next(iter(lists), ()))
    groups = defaultdict(list)
    for image in tree.images:
        if os.path.dirname(image) in labelled:
            groups[tree.split_of(image) or WHOLE].append(image)
    return {
        split: partial(_read, tree, images, names or [], poses) for split, images in groups.items()
    }


def _read(tree: Tree, paths: list[Path], names: list[str], poses: bool) -> RawLabels:
    images: list[RawImage] = []
    objects = []
    for image_id, path in zip(tree.image_ids(paths), paths, strict=True):
        file = _label_file(path)
        for number, line in read_lines(Path(file)) if file else ():
            if not line.startswith("#"):
                name, box = _parse_row(line, names, poses, f"{file}, line {number}")
                objects.append(RawObject(len(images), name, box))
        images.append(RawImage(image_id, path, None, str(file or path)))
    return RawLabels.gather(images, objects, names, relative=True)


def _fields(line: str) -> list[str]:
    if "," not in line and ";" not in line:
        return line.split()
    fields = re.split(r"[,;]?\s+|;", line.rstrip(",;"))
    return line.split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]


def _parse_row(
    line: str, names: list[str], poses: bool, place: str
) -> tuple[str, tuple[float, float, float, float]]:
    label, *values = [parse_number(field, place) for field in _fields(line)]
    if not label.is_integer() or not 0 <= label < (len(names) or MOST_CLASSES):
        raise FrcnnError(f"{place}: there is no class {label:g} among the {len(names)} names")
    # A fifth value is a detector's score.
    if len(values) in (4, 5) or (poses and len(values) > 4):
        x, y, width, height = values = values[:4]
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    else:
        raise FrcnnError(f"{place}: expected 'class x y width height', or a class and a polygon")
    if max(values) > LARGEST_FRACTION:
        raise FrcnnError(
            f"{place}: YOLO coordinates are fractions of the image, not {max(values):g}"
        )
    return names[int(label)] if names else str(int(label)), box
