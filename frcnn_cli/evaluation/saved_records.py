"""What files of detections and of proposals share: JSON records, each naming an image."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.text import parse_json, read_lines, read_text
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError

T = TypeVar("T")
Box = tuple[float, float, float, float]


def json_records(path: Path) -> Iterator[tuple[Any, object]]:
    """Each value and its place, from a JSON file, a file of JSON Lines, or a folder of JSON."""
    if path.is_dir():
        files = [each for each in walk_files(path) if each.suffix.lower() == ".json"]
        if not files:
            raise FrcnnError(f"{path} holds no saved results that frcnn reads.")
        yield from ((parse_json(read_text(each), each), each) for each in files)
    elif re.match(r"\s*(\[|\{\s*\n)", text := read_text(path)):
        yield parse_json(text, path), path
    else:
        for number, line in read_lines(path):
            yield parse_json(line, place := f"{path}, line {number}"), place


def checked(value: Any, kind: type[T], place: object, what: str = "detections") -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise FrcnnError(f"{place}: not a list of {what}: {error}") from None


def find_images(names: set[str], dataset: Dataset) -> dict[str, int]:
    """Each name's image, or -1. A key that several images share finds none of them."""

    def unique(keys: Iterable[str]) -> dict[str, int]:
        listed = list(keys)
        uses = Counter(listed)
        return {key: image for image, key in enumerate(listed) if uses[key] == 1}

    ids, paths = dataset.ids.tolist(), [Path(path) for path in dataset.paths.tolist()]
    by_id, by_number = unique(ids), unique(each.lstrip("0") for each in ids)
    by_stem = unique(path.stem for path in paths)
    by_path = cache(lambda: unique(str(path.resolve()) for path in paths))

    def find(name: str) -> int:
        if name in by_id:
            return by_id[name]
        if name.isdigit():
            return by_number.get(name.lstrip("0"), by_stem.get(name, -1))
        path = Path(name.replace("\\", "/"))
        return by_path().get(str(path.resolve()), by_stem.get(name, by_stem.get(path.stem, -1)))

    found = {name: find(name) for name in sorted(names)}
    files = Counter(image for name, image in found.items() if image >= 0 and Path(name).suffix)
    for image in (image for image, uses in files.items() if uses > 1):
        # Namesakes from other folders must not add their boxes to this image.
        namesakes = [name for name in found if found[name] == image]
        strangers = [name for name in namesakes if Path(name).resolve() != paths[image].resolve()]
        if strangers == namesakes:
            raise FrcnnError(f"Cannot tell which of {', '.join(namesakes)} is {paths[image]}.")
        found |= dict.fromkeys(strangers, -1)
    return found
