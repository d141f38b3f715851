"""YOLO's `data.yaml`: the classes, and where each split lies."""

import os
import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from frcnn_cli.data.folder_names import split_in, split_named
from frcnn_cli.data.formats.yolo_rows import MOST_CLASSES
from frcnn_cli.data.text import read_text
from frcnn_cli.errors import FrcnnError


class Description(NamedTuple):
    names: list[str]
    task: str = ""
    places: dict[str, list[Path]] = {}  # noqa: RUF012
    """Each split's folders of images, or files that list them."""
    lost: dict[str, str] = {}  # noqa: RUF012
    """The splits whose places are not there, with what the file says of each."""


def describes_a_dataset(path: str) -> bool:
    text = Path(path).read_bytes().replace(b"\0", b"").replace(b"\r", b"\n")
    keys = re.findall(rb"""(?m)^([^\w\n#]*)(\w+)["']?\s*:""", text.removeprefix(BOM_UTF8))
    # Other programs' settings have `names` too, but further in than their first key.
    return any(key.lower() == b"names" and len(start) <= len(keys[0][0]) + 1 for start, key in keys)


def read_description(path: Path, image_root: Path | None) -> Description:
    try:
        # Every value stays text: the class `no` is not false, nor is `010` eight.
        loaded = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise FrcnnError(f"{path}: broken YAML: {' '.join(str(error).split())}") from None
    settings = {str(k).lower(): v for k, v in loaded.items()} if isinstance(loaded, dict) else {}
    task = "pose" if "kpt_shape" in settings else settings.get("task")
    description = Description(
        _names(settings.get("names"), path), task if isinstance(task, str) else "", {}, {}
    )
    base = _text(settings.get("path", ""), path)
    entries = {
        split: [_text(entry, path) for entry in (value if isinstance(value, list) else [value])]
        for key, value in settings.items()
        if (split := split_named(key)) and value not in ("", "null", "~", "None", [])
    }

    def resolve(split: str, flat: bool) -> list[Path | None]:
        return [_resolve(entry, base, path.parent, image_root, flat) for entry in entries[split]]

    # Only where the split folders have been merged may a path lose its split's name.
    flat = not any(place for split in entries for place in resolve(split, False))
    for split in entries:
        if all(places := resolve(split, flat)):
            description.places[split] = list(filter(None, places))
        else:
            description.lost[split] = ", ".join(entries[split])
    return description


def _text(value: Any, path: Path) -> str:
    if not isinstance(value, str):
        raise FrcnnError(f"{path}: `path` takes a path, and each split a path or a list of them.")
    return value.replace("\\", "/")


def _names(value: Any, path: Path) -> list[str]:
    if isinstance(value, dict) and all(
        key.isdecimal() and len(key) < 9 and int(key) < MOST_CLASSES for key in value
    ):
        numbered = {int(key): name for key, name in value.items()}
        value = [numbered.get(n, str(n)) for n in range(max(numbered, default=-1) + 1)]
    if not (isinstance(value, list) and value and all(isinstance(name, str) for name in value)):
        raise FrcnnError(f"{path}: `names` must be a list of names, or a map from numbers to them.")
    return [name.strip() or str(number) for number, name in enumerate(value)]


def _resolve(
    entry: str, base: str, folder: Path, image_root: Path | None, flat: bool
) -> Path | None:
    """Exports name folders as they lay on another machine, so try ever shorter tails."""
    own, whole = (
        [part for part in text.split("/") if part not in ("", ".", "..")]
        for text in (entry, f"{base}/{entry}")
    )
    tails = [whole[start:] for start in range(len(whole))]
    tails = [
        tail for tail in tails if flat or not any(map(split_in, own)) or any(map(split_in, tail))
    ]
    inside = [folder.joinpath(*tail) for tail in tails]
    # The folder beside the file comes first: `../train` may be some other dataset's.
    beside = len(whole) - len(own) + 1
    candidates = [*inside[:beside], folder / base / entry, *inside[beside:]]
    candidates.append(folder / "datasets" / base / entry)  # Where Ultralytics looks by default.
    if image_root and not entry.lower().endswith(".txt"):
        candidates = [image_root.joinpath(*tail) for tail in tails] + [image_root] * flat
    return next((Path(os.path.normpath(each)) for each in candidates if os.path.exists(each)), None)
