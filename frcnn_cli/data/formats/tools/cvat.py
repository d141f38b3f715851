"""CVAT for images: one XML file for a job, a task or a project."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from frcnn_cli.data.folder_names import split_named
from frcnn_cli.data.formats.mentions import splits_of_files
from frcnn_cli.data.formats.tools import shapes
from frcnn_cli.data.formats.tools.sheet import (
    Drawn,
    Sheet,
    find_listings,
    read_sheets,
    well_formed,
)
from frcnn_cli.data.labels import RawImage, Reading
from frcnn_cli.data.media.images import Size
from frcnn_cli.data.text import parse_size
from frcnn_cli.data.tree import Tree
from frcnn_cli.errors import FrcnnError

_NO_OBJECTS = {
    "points": "points",
    "polyline": "lines",
    "skeleton": "skeletons",
    "cuboid": "cuboids",
    "tag": "tags",
}


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    files = find_listings(tree, named, re.compile(rb"<annotations[\s>]").search, ".xml")
    folders = {name for path in (tree.images if files else ()) for name in tree.folders(path)}
    pairs = zip(files, splits_of_files(tree, files), strict=True)
    return read_sheets(tree, (each for pair in pairs for each in _read_file(*pair, folders)))


def _read_file(path: str, own_split: str, folders: set[str]) -> list[tuple[str, Sheet, list[str]]]:
    sheets, declared = defaultdict[str, Sheet](Sheet), list[str]()
    uses: dict[str, bool] = {}  # Whether any shape of that label is an object.
    for element in _elements(path):
        if element.tag == "track":
            raise FrcnnError(f"{path} is in CVAT's format for video. Export 'CVAT for images'.")
        if element.tag == "label" and element.findtext("type") not in _NO_OBJECTS:
            declared.append(element.findtext("name", "").strip())
        if element.tag == "image":
            name, subset = element.get("name", ""), element.get("subset", "")
            place = f" ({name})"
            with well_formed(path + place, "CVAT"):
                size = parse_size(element.get("width"), element.get("height"), path + place)
                drawn = [_drawn(shape, size) for shape in element]
                # A project's images lie in a folder for each subset.
                split = split_named(subset) or own_split
                stated = f"{subset}/{name}" if subset in folders else name
                sheets[split].add(RawImage("", stated, path, size, place), drawn)
            for each in drawn:
                uses[each.name] = uses.get(each.name) or not isinstance(each.shape, str)
            element.clear()
    classes = [name for name in declared if name and uses.get(name, True)]
    return [(split, sheet, classes) for split, sheet in sheets.items()]


def _elements(path: str) -> Iterator[ElementTree.Element]:
    """Each as it ends, so that a large file is never whole in memory."""
    try:
        with open(path, "rb") as file:
            yield from (element for _, element in ElementTree.iterparse(file))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FrcnnError(f"{path}: broken XML: {error}") from None


def _drawn(element: ElementTree.Element, size: Size | None) -> Drawn:
    flags = {
        each.get("name", "").lower().replace("_", "")
        for each in element
        if (each.text or "").strip().lower() in ("1", "true")
    }
    group = element.get("group_id", "0")
    return Drawn(
        element.get("label", "").strip(),
        _shape(element.tag, element.attrib, size),
        None if group == "0" else group,
        "difficult" in flags,
        "iscrowd" in flags,
    )


def _shape(tag: str, fields: dict[str, str], size: Size | None) -> shapes.Shape | str:
    degrees = float(fields.get("rotation", 0))
    match tag:
        case "box":
            x1, y1, x2, y2 = (float(fields[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
            centre = (x1 + x2) / 2, (y1 + y2) / 2
            return shapes.rotated_rectangle((x1, y1, x2, y2), degrees, centre)
        case "polygon":
            points = fields["points"].strip("; ").split(";")
            return shapes.polygon([point.split(",") for point in points])
        case "ellipse":
            radii = fields["rx"], fields["ry"]
            return shapes.ellipse((fields["cx"], fields["cy"]), radii, math.radians(degrees))
        case "mask":
            x, y, width, height = (int(fields[key]) for key in ("left", "top", "width", "height"))
            shapes.require_bounded((width, height))
            counts = list(map(int, fields["rle"].split(",")))  # Along the rows, from a gap.
            if sum(counts) != width * height or min(counts) < 0:
                raise ValueError("a mask's run lengths do not fill its width and height")
            pixels = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
            return shapes.painted(x, y, pixels.reshape(height, width), size)
    return _NO_OBJECTS.get(tag) or f"shapes of the kind '{tag}'"
