"""From the shapes that were drawn on each image to labels, with a count of all that are none."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.data.formats.mentions import locate_images, name_by_files
from frcnn_cli.data.formats.tools.shapes import Shape
from frcnn_cli.data.labels import UNNAMED, RawImage, RawLabels, RawObject, Reading
from frcnn_cli.data.mask_repairs import ROTATED
from frcnn_cli.data.mask_store import MaskCollector, MaskRecord, no_mask, rasterise
from frcnn_cli.data.media.images import Size
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.data.tree import Tree, split_name
from frcnn_cli.errors import FrcnnError
from frcnn_cli.masks import encode

SAMPLED = 20
"""Of many files that lie together, as many tell what format they are in."""
IGNORED = "regions to ignore"
GROUPED = "grouped shapes of one class, joined into one object"
CLASSLESS = "images left out, since a shape in each has no class"


class Drawn(NamedTuple):
    name: str
    """Empty where the tool has none."""
    shape: Shape | str
    """For one that is no object, its kind in the plural."""
    group: Hashable = None
    difficult: bool = False
    crowd: bool = False


@contextmanager
def well_formed(place: object, kind: str) -> Iterator[None]:
    """A field that is missing or holds the wrong thing becomes an error that names the place."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FrcnnError(f"{place}: not {kind} labels: {cause}") from None


def find_listings(
    tree: Tree, named: Path | None, fits: Callable[[bytes], object], *suffixes: str
) -> list[str]:
    """The files whose start `fits`: the `named` one, or else any of the tree's."""

    def is_one(path: str) -> bool:
        return bool(fits(file_start(path, 1 << 16).replace(b"\0", b"")))

    if named:
        return list(filter(is_one, [str(named)]))
    files = tree.files(*suffixes)
    # Those named after images may be a hundred thousand of another format.
    namesakes = [path for path in files if split_name(path)[0] in tree.image_stems]
    skipped = set() if any(map(is_one, namesakes[:SAMPLED])) else set(namesakes)
    return [path for path in files if path not in skipped and is_one(path)]


class Sheet:
    """The labels of some images. If `relative`, shapes are kept as fractions of their frame."""

    def __init__(self, relative: bool = False) -> None:
        self.images: list[RawImage] = []
        self.notes: dict[str, list[str]] = defaultdict(list)
        self._objects: list[RawObject] = []
        self._relative, self._masks = relative, MaskCollector(relative)

    def add(self, image: RawImage, drawn: Iterable[Drawn]) -> None:
        groups: dict[Hashable, list[tuple[Drawn, Shape]]] = defaultdict(list)
        for number, each in enumerate(drawn, 1):
            if isinstance(each.shape, str):
                kind = f"{each.shape} left out, as they are no objects"
                self.notes[kind].append(f"{image.origin} #{number}")
                continue
            if each.shape.is_rotated:
                self.notes[ROTATED].append(f"{image.origin} #{number}")
            key = number if each.group is None else (each.name, each.group)
            groups[key].append((each, each.shape))
        for members in groups.values():
            # Groups join the parts of an outline. Mere boxes in one stay objects of their own.
            is_one = any(shape.outline is not None or shape.patch for _, shape in members)
            if is_one and len(members) > 1:
                self.notes[GROUPED].append(f"{image.origin} group {members[0][0].group}")
            for parts in [members] if is_one else ([member] for member in members):
                self._add_object(parts[0][0], [shape for _, shape in parts], image.stated_size)
        self.images.append(image)

    def _add_object(self, drawn: Drawn, shapes: list[Shape], size: Size | None) -> None:
        x1, y1, x2, y2 = zip(*(shape.box for shape in shapes), strict=True)
        width, height = unit = size if self._relative and size else (1, 1)
        box = min(x1) / width, min(y1) / height, max(x2) / width, max(y2) / height
        mask = self._mask(shapes, size, unit)
        self._objects.append(
            RawObject(len(self.images), drawn.name.strip(), box, drawn.difficult, drawn.crowd, mask)
        )

    def _mask(self, shapes: list[Shape], size: Size | None, unit: Size) -> MaskRecord:
        outlines = [shape.outline for shape in shapes if shape.outline is not None]
        if size and (runs := [encode(shape.patch, size) for shape in shapes if shape.patch]):
            from hotcoco import mask as coco

            runs += [rasterise(outlines, size)] if outlines else []
            merged = coco.merge([{"size": size[::-1], "counts": each} for each in runs])
            return self._masks.add_runs(merged["counts"].decode(), size)
        parts = [(outline / unit).ravel().tolist() for outline in outlines]
        return self._masks.add_polygons(parts) if parts else no_mask()

    def labels(self, declared: Sequence[str] = ()) -> RawLabels:
        """`declared` classes come first, whether or not they have a box."""
        objects, classless = self._objects, {o.image for o in self._objects if not o.name}
        if classless and not any(each.name for each in objects):
            kind = f"shapes with no class, taken for '{UNNAMED}'"
            self.notes[kind].append(str(self.images[0].label_file))
            objects, classless = [each._replace(name=UNNAMED) for each in objects], set()
        elif classless:  # Without that shape, its object would be learnt as background.
            self.notes[CLASSLESS] += (self.images[at].origin for at in sorted(classless))
            objects = [each for each in objects if each.image not in classless]
        labels = RawLabels.gather(self.images, objects, relative=self._relative, declared=declared)
        labels = replace(labels, mask_stores=self._masks.stores())
        return labels.select([at for at in range(len(self.images)) if at not in classless])


def read_sheets(tree: Tree, sheets: Iterable[tuple[str, Sheet, Sequence[str]]]) -> Reading | None:
    """Each has its split and declared classes, and images whose paths are still as stated."""
    parts, notes = [], []
    for split, sheet, declared in sheets:
        seen: set[str] = set()
        for image in sheet.images:
            if image.path in seen:
                raise FrcnnError(f"{image.label_file} lists {image.path} twice; remove one.")
            seen.add(image.path)
        if (labels := sheet.labels(declared)).images:
            parts.append((split, labels))
        notes.append(sheet.notes)
    if not parts:
        return None
    reading = name_by_files(tree, locate_images(tree, parts))
    for each in notes:
        reading.note(each)
    return reading
