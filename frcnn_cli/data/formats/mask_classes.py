"""The classes of instance masks: one for them all, or each object's from a mask of classes."""

import re
from pathlib import Path

import numpy as np

from frcnn_cli.data.labels import UNNAMED, Reading
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.data.media.mask_images import MaskImage, Region, read_values
from frcnn_cli.data.text import read_lines
from frcnn_cli.data.tree import Tree, split_name
from frcnn_cli.errors import FrcnnError

_LISTS = ("classes", "class_names", "label_names", "labels", "labelmap")
_PASCAL_OBJECTS = re.compile(rb'Objects with ground truth : \d+ \{ "PAS([a-z]+)')


class ClassList:
    """A name on each line, from value 0; or CVAT's `name:red,green,blue::`."""

    def __init__(self, tree: Tree, reading: Reading) -> None:
        files = [path for path in tree.files(".txt") if split_name(path)[0].lower() in _LISTS]
        self.file = min(
            files, key=lambda path: _LISTS.index(split_name(path)[0].lower()), default=""
        )
        reading.support += filter(None, [self.file])
        self.names: list[str] = []
        self._by_colour: dict[int, str] = {}
        for _, line in read_lines(Path(self.file)) if self.file else ():
            if coloured := re.match(r"(.+?):(\d{1,3}),(\d{1,3}),(\d{1,3})", line):
                name, *channels = coloured.groups()
                red, green, blue = map(int, channels)
                self._by_colour[red << 16 | green << 8 | blue] = line = name
            if not line.startswith("#") and line != "__ignore__":
                self.names.append(line)

    def only_class(self, tree: Tree, reading: Reading) -> str:
        """From a list of one name, or from PASCAL's first text format, which Penn-Fudan has."""
        names = [name for name in self.names if not _is_background(name)]
        if len(names) > 1:
            raise FrcnnError(
                f"{self.file} names several classes, and the masks do not say which object has "
                "which. Their values must number the objects; a mask of classes for each photo "
                "then goes in a folder SegmentationClass."
            )
        if names:
            return names[0]
        starts = ((path, _PASCAL_OBJECTS.search(file_start(path))) for path in tree.files(".txt"))
        stated = {path: match[1].decode() for path, match in starts if match}
        if len(set(stated.values())) == 1:
            reading.support += stated
            return stated.popitem()[1]
        kind = f"masks that name no class, taken for '{UNNAMED}' (a classes.txt can name it)"
        reading.notes[kind].append(str(tree.root))
        return UNNAMED

    def classes_under(self, objects: MaskImage, regions: list[Region], path: str) -> list[str]:
        """What the mask of classes at `path` holds in the middle of each region's longest run."""
        values, mode = read_values(Path(path))
        if values.shape != objects.values.shape:
            raise FrcnnError(f"{path} is not of the size of the mask that numbers its objects.")
        names = []
        for region in regions:
            longest = 2 * int(np.argmax(region.counts[1::2])) + 1
            x, y = divmod(sum(region.counts[:longest]) + region.counts[longest] // 2, len(values))
            names.append(self._name(int(values[y, x]), mode == "RGB"))
        return names

    def _name(self, value: int, is_colour: bool) -> str:
        if is_colour:
            return self._by_colour.get(value, f"{value:06x}")
        # A list that leaves out the background starts at 1.
        names = self.names if any(map(_is_background, self.names[:1])) else ["0", *self.names]
        return names[value] if 0 <= value < len(names) else str(value)


def _is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"
