"""KITTI: a text file for each image, with a row for each object."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from frcnn_cli.data.folder_names import split_named
from frcnn_cli.data.formats.lists import split_up
from frcnn_cli.data.formats.tools.shapes import rectangle
from frcnn_cli.data.formats.tools.sheet import IGNORED, SAMPLED, Drawn, Sheet
from frcnn_cli.data.labels import RawImage, Reading
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.data.pairing.by_stem import pair_by_stem
from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

_NUMBERS = (14, 15, 7)
"""After the class: all of them, those and a score, or only up to the box."""
_ROW = re.compile(rb"[^\s\d.+#-][^\s:]*( [^\s\d.+:-]+)*([ \t]+[-+]?[\d.][-+\d.eE]*){7}")


def read(tree: Tree) -> Reading | None:
    by_folder = defaultdict(list)
    for path in tree.files(".txt"):
        by_folder[folder_of(path)].append(path)
    files = [path for own in by_folder.values() if _hold_rows(own) for path in own]
    if not files:
        return None
    pairs, sheet = pair_by_stem(tree, dict.fromkeys(files, "")), Sheet()
    reading = Reading({}, unused=pairs.unused(), notes=pairs.notes)
    for file in files:
        if (found := pairs.images.get(file)) or (file not in reading.unused and _hold_rows([file])):
            image = RawImage("", found or f"{file[:-4]}.png", file, found=bool(found))
            rows = read_lines(Path(file))
            sheet.add(image, (_drawn(line, f"{file}, line {number}") for number, line in rows))
    whole = sheet.labels()
    reading.note(sheet.notes)
    _pass_over_test_lists(tree, files, reading)
    split_up(tree, whole, [str(image.label_file) for image in whole.images], reading)
    return reading


def _hold_rows(files: list[str]) -> bool:
    starts = (
        file_start(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe") for path in files
    )
    return any(map(_ROW.match, islice(filter(None, map(bytes.strip, starts)), SAMPLED)))


def _drawn(line: str, place: str) -> Drawn:
    fields = line.split()
    # A class may hold spaces, and the numbers after it start with how far it is truncated.
    first = next((at for at, field in enumerate(fields) if at and field[0] in "+-.0123456789"), 0)
    if not first or len(fields) - first not in _NUMBERS:
        raise FrcnnError(f"{place}: expected KITTI's class and 14 numbers")
    x1, y1, x2, y2 = (parse_number(field, place) for field in fields[first + 3 : first + 7])
    name = " ".join(fields[:first])
    return Drawn(name, IGNORED if name.lower() == "dontcare" else rectangle([(x1, y1), (x2, y2)]))


def _pass_over_test_lists(tree: Tree, files: list[str], reading: Reading) -> None:
    """The benchmark's test images have no labels, and the same numbers as its training images."""
    if "test" in map(tree.split_of, tree.images) and "test" not in map(tree.split_of, files):
        lists = (p for p in tree.files(".txt") if split_named(split_name(p)[0]) == "test")
        reading.unused |= dict.fromkeys(lists, "lists of images that have no labels")
