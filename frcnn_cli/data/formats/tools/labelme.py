"""LabelMe: a JSON file of shapes for each image, which may also hold the image itself."""

import base64
import hashlib
import io
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from frcnn_cli.data.formats.lists import split_up
from frcnn_cli.data.formats.tools import shapes
from frcnn_cli.data.formats.tools.sheet import IGNORED, Drawn, Sheet, well_formed
from frcnn_cli.data.labels import RawImage, Reading
from frcnn_cli.data.media.images import SUFFIXES, Size
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.data.pairing.by_name import as_path
from frcnn_cli.data.pairing.by_stem import pair_by_stem
from frcnn_cli.data.pairing.index import stem_key
from frcnn_cli.data.text import parse_size, read_json
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import cache_folder, write_file

EMBEDDED = "images that are only in their label files, copied to the cache folder"
_NO_OBJECTS = {"__ignore__": IGNORED, "_background_": "background regions"}
_KINDS = {"point": "points", "line": "lines", "linestrip": "lines"}


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    files = [str(named)] if named else tree.files(".json")
    if not any(map(_is_labelme, files)):
        return None
    sheet = Sheet()
    for path in files:
        # A file with an image's name is read whatever its start, so that a broken one is noticed.
        if split_name(path)[0] in tree.image_stems or _is_labelme(path):
            _read_file(path, sheet)
    whole = sheet.labels()
    reading = Reading({}, notes=sheet.notes)
    found = _pair(tree, {str(image.label_file): image.path for image in whole.images}, reading)
    for at, image in enumerate(whole.images):
        file = str(image.label_file)
        missing = f"{file[:-5]}{split_name(image.path)[1] or '.jpg'}"
        whole.images[at] = image._replace(path=found.get(file, missing), found=file in found)
    whole = whole.select(
        [at for at, image in enumerate(whole.images) if image.label_file not in reading.unused]
    )
    split_up(tree, whole, [image.path for image in whole.images], reading)
    return reading


def _is_labelme(path: str) -> bool:
    start = file_start(path, 8192).replace(b"\0", b"")
    return bool(re.match(rb'(?s)[^\[]*"(shapes|imagePath|imageData)"\s*:', start))


def _read_file(path: str, sheet: Sheet) -> None:
    file = read_json(Path(path))
    if not (isinstance(file, dict) and file.keys() & {"shapes", "imageData"}):
        return
    with well_formed(path, "LabelMe"):
        size = parse_size(file.get("imageWidth"), file.get("imageHeight"), path)
        image = RawImage("", as_path(file.get("imagePath") or ""), path, size)
        drawn = []
        for number, shape in enumerate(file["shapes"], 1):
            with well_formed(f"{path}, shape {number}", "LabelMe"):
                drawn.append(_drawn(shape, size))
        sheet.add(image, drawn)


def _drawn(shape: dict[str, Any], size: Size | None) -> Drawn:
    name = "" if shape["label"] is None else str(shape["label"]).strip()
    is_difficult = bool(shape.get("difficult") or (shape.get("flags") or {}).get("difficult"))
    return Drawn(
        name, _NO_OBJECTS.get(name) or _shape(shape, size), shape.get("group_id"), is_difficult
    )


def _shape(shape: dict[str, Any], size: Size | None) -> shapes.Shape | str:
    points = shape["points"]
    match kind := shape.get("shape_type") or "polygon":
        case "rectangle" | "oriented_rectangle" | "rotation":
            return shapes.rectangle(points)
        case "polygon":
            return shapes.polygon(points)
        case "circle":
            centre, rim = shapes.as_points(points)
            return shapes.ellipse(centre, [math.dist(centre, rim)] * 2)
        case "mask":
            x, y = map(round, shapes.as_points(points).min(axis=0))
            with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as file:
                shapes.require_bounded(file.size)
                return shapes.painted(x, y, np.asarray(file.convert("L")) > 0, size)
    return _KINDS.get(kind) or f"shapes of the kind '{kind}'"


def _pair(tree: Tree, stated: dict[str, str], reading: Reading) -> dict[str, str]:
    """By label file. Files get renamed together, so a namesake comes before another stated name."""
    known = set(tree.images)

    def as_stated(file: str) -> str | None:
        folder, name = os.path.split(os.path.join(folder_of(file), stated[file]))
        path = os.path.join(tree.as_walked(folder), name)
        is_outside = tree.has_own_images and split_name(path)[1] in SUFFIXES
        return path if path in known or (is_outside and os.path.isfile(path)) else None

    exact = {file: path for file in stated if (path := as_stated(file))}
    found = {file: path for file, path in exact.items() if stem_key(path) == stem_key(file)}
    rest = {file: name.rpartition("/")[2] for file, name in stated.items() if file not in found}
    if rest:
        pairs = pair_by_stem(tree, rest)
        found |= pairs.images
        reading.unused |= pairs.unused()
        reading.note(pairs.notes)
    owners: dict[str, str] = {}
    for file in (file for file in stated if file not in reading.unused):
        if path := found.get(file) or exact.get(file) or _unpack(file, reading):
            found[file] = path
            if (owner := owners.setdefault(path, file)) != file:
                raise FrcnnError(f"{owner} and {file} both label {path}; remove one.")
    return found


def _unpack(file: str, reading: Reading) -> str | None:
    if not (text := read_json(Path(file)).get("imageData")):
        return None
    with well_formed(file, "LabelMe"):
        content = base64.b64decode(text)
    suffix = ".png" if content.startswith(b"\x89PNG") else ".jpg"
    folder = cache_folder() / "embedded" / hashlib.sha256(content).hexdigest()[:16]
    if not (path := folder / f"{split_name(file)[0]}{suffix}").exists():
        write_file(path, content, durable=False)
    reading.notes[EMBEDDED].append(file)
    return str(path)
