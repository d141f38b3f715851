"""Files by their stem, so that a look-up stays quick among thousands of namesakes."""

import re
from collections import defaultdict
from functools import cached_property

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.folder_names import Folders, holds_labels, holds_masks, signature
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.tree import Tree, split_name

LOOSE_NAME = "files paired despite another letter case or suffix"
LOOSE_FOLDER = "files paired across folders"
MASK_ENDING = re.compile(r"[-_. ](masks?|seg|segmentation|instances?|labels?|gt)([-_ ]?\d+)?$")


def stem_key(path: str) -> str:
    """Equal for `IMG_3.JPG`, `img_3.txt` and `IMG_3.jpg.txt`."""
    stem = split_name(path)[0]
    inner, suffix = split_name(stem)
    return class_key(inner if suffix in SUFFIXES else stem)


class Index:
    def __init__(self, tree: Tree, files: list[str]) -> None:
        self.tree, self.files = tree, files
        self._narrowed: dict[tuple[str, Folders], dict[str, list[str]]] = {}
        self._by_parent: dict[str, dict[Folders, list[str]]] = {}

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.files:
            found[stem_key(path)].append(path)
        return found

    def _grouped(self, stem: str, tail: Folders, files: list[str]) -> dict[str, list[str]]:
        """`files`, whose signatures end in `tail`, by the part before it ("" for none)."""
        if (stem, tail) not in self._narrowed:
            groups = self._narrowed[stem, tail] = defaultdict(list)
            for path in files:
                parts = self.signature(path)
                groups[parts[-1 - len(tail)] if len(parts) > len(tail) else ""].append(path)
        return self._narrowed[stem, tail]

    def signature(self, path: str) -> Folders:
        return signature(self.tree.folders(path))

    def _narrow(self, stem: str, wanted: Folders) -> tuple[list[str], bool]:
        """As `nearest`; and False if several are left, none of which has all of `wanted`."""
        files, tail = self.by_stem.get(stem, []), tuple[str, ...]()
        for part in reversed(wanted):
            if len(files) < 2:
                break
            if part not in (groups := self._grouped(stem, tail, files)):
                return files, False
            files, tail = groups[part], (part, *tail)
        return files, True

    def nearest(self, stem: str, wanted: Folders) -> list[str]:
        """The namesakes whose signatures share the longest ending with `wanted`."""
        return self._narrow(stem, wanted)[0]

    def at(self, stem: str, wanted: Folders) -> list[str]:
        """The namesakes whose folders have just this signature."""
        files, may_fit = self._narrow(stem, ("", *wanted))
        return [path for path in files if self.signature(path) == wanted] if may_fit else []

    def beside(self, stem: str, wanted: Folders) -> list[str]:
        """The namesakes in the folder with this signature's parent, or in its subfolders."""
        if stem not in self._by_parent:
            groups = self._by_parent[stem] = defaultdict(list)
            for path in self.by_stem[stem]:
                parts = self.signature(path)
                for parent in {parts, parts[:-1]} - {()}:
                    groups[parent].append(path)
        return self._by_parent[stem].get(wanted) or self._by_parent[stem].get(wanted[:-1], [])

    def may_be_mask(self, path: str) -> bool:
        """A PNG in a folder for masks or labels is likelier a mask, if there are other images.

        So is `a_mask.png`, if there is an `a`.
        """
        return (self._is_among_masks(path) and self._has_photos) or self.is_named_as_mask(path)

    def is_named_as_mask(self, path: str) -> bool:
        stem, endings = MASK_ENDING.subn("", stem_key(path))
        return bool(endings) and split_name(path)[1] == ".png" and stem in self.by_stem

    def _is_among_masks(self, path: str) -> bool:
        return split_name(path)[1] == ".png" and any(
            holds_masks(name) or holds_labels(name) for name in self.tree.folders(path)
        )

    @cached_property
    def _has_photos(self) -> bool:
        return not all(map(self._is_among_masks, self.files))
