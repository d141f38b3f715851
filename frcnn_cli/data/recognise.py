"""Which labels a path holds; and where it holds several formats, which of them are meant."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from frcnn_cli.console import counted
from frcnn_cli.data.folder_names import WHOLE
from frcnn_cli.data.formats import coco, csv, imagenet, kitti, png_masks, voc, yolo
from frcnn_cli.data.formats.tools import cvat, label_studio, labelme, via
from frcnn_cli.data.labels import Reading
from frcnn_cli.data.media.marks import is_labels_folder
from frcnn_cli.data.tree import Tree
from frcnn_cli.errors import FrcnnError

READERS: dict[str, Callable[[Tree], Reading | None]] = {
    "voc": voc.read,
    "coco": coco.read,
    "yolo": yolo.read,
    "csv": csv.read,
    "labelme": labelme.read,
    "cvat": cvat.read,
    "label-studio": label_studio.read,
    "via": via.read,
    "kitti": kitti.read,
}
"""Of formats that label the same images alike, the first one here is taken."""
LAYOUTS: dict[str, Callable[[Tree], Reading | None]] = {
    "imagenet-det": partial(imagenet.read, imagenet.DETECTION),
    "imagenet-loc": partial(imagenet.read, imagenet.LOCALISATION),
}
"""Published layouts, which their folders' names give away. They come before any format."""
LAST_RESORTS: dict[str, Callable[[Tree], Reading | None]] = {"masks": png_masks.read}
"""Beside any other labels, pictures of masks may mean anything."""
FILE_READERS: dict[str, dict[str, Callable[[Tree, Path], Reading | None]]] = {
    ".json": {
        "label-studio": label_studio.read,
        "via": via.read,
        "labelme": labelme.read,
        "coco": coco.read,
    },
    ".xml": {"cvat": cvat.read},
    ".yaml": {"yolo": yolo.read},
    ".yml": {"yolo": yolo.read},
    ".csv": {"via": via.read, "csv": csv.read},
    ".tsv": {"csv": csv.read},
}
"""By suffix, in the order in which they are tried. The last says what is wrong with any other."""
MOST_STRAY = 0.25
"""Labels of another format are strays up to this share of the main format's images."""
MOST_DISAGREEING = 0.1


def read_file(tree: Tree, path: Path) -> tuple[str, Reading]:
    tried = ((name, read(tree, path)) for name, read in FILE_READERS[path.suffix.lower()].items())
    name, reading = next((each for each in tried if each[1]), ("", None))
    if reading is None or not reading.splits:
        raise FrcnnError(f"{path} leads to no labelled image.")
    if len(reading.splits) == 1:  # A file named outright is the whole dataset, whatever its name.
        reading.splits = {WHOLE: reading.splits.popitem()[1]}
    return name, reading


def read_folder(tree: Tree, only: str | None = None) -> tuple[str, Reading]:
    """The format whose labels cover the images. The others' files are marked unused."""
    if found := _read_layout(tree, only):
        return found
    readings, failures = {}, {}
    for name in _asked(READERS, only):
        try:
            if (reading := READERS[name](tree)) and reading.splits:
                readings[name] = reading
        except FrcnnError as error:
            failures[name] = error
    for name in () if readings or failures else _asked(LAST_RESORTS, only):
        if reading := LAST_RESORTS[name](tree):
            return name, reading
    if not readings:
        raise next(iter(failures.values()), _nothing_found(tree, only))
    if len(readings) + len(failures) == 1:
        return readings.popitem()

    counts = {name: reading.box_counts() for name, reading in readings.items()}
    chosen = max(
        readings,
        key=lambda name: (len(counts[name]), not counts[name] and readings[name].entries()),
    )
    reading, covered = readings.pop(chosen), counts[chosen]
    for name, failure in failures.items():
        outranks = name == "voc" and len(tree.files(".xml")) > MOST_STRAY * len(covered) + 1
        if outranks or len(covered) < len(tree.images) / 2:
            raise failure
        reading.notes[f"{name} labels passed over as unreadable"].append(str(failure))
    for name, other in readings.items():
        _require_subordinate(tree, chosen, covered, name, counts[name])
        strays = counts[name].keys() - covered.keys()
        reading.unused |= dict.fromkeys(
            [*other.label_files(), *other.support], f"{name} labels, where the set's are {chosen}"
        )
        reading.unused |= dict.fromkeys(strays, f"images with only {name} labels")
        reading.leave_out(strays)  # They hold objects, so they are no background.
    return chosen, reading


def _asked(names: Iterable[str], only: str | None) -> list[str]:
    return [name for name in names if only in (None, name)]


def _read_layout(tree: Tree, only: str | None) -> tuple[str, Reading] | None:
    found = {name: reading for name in _asked(LAYOUTS, only) if (reading := LAYOUTS[name](tree))}
    if len(found) > 1:
        choices = " or ".join(f"--dataset {name}:{tree.root}" for name in found)
        raise FrcnnError(f"{tree.root} holds several sets. Choose with {choices}.")
    return found.popitem() if found else None


def _require_subordinate(
    tree: Tree, chosen: str, covered: dict[str, int], name: str, other: dict[str, int]
) -> None:
    shared = covered.keys() & other.keys()
    differing = sum(covered[path] != other[path] for path in shared)
    if len(other) - len(shared) > max(MOST_STRAY * len(covered), len(covered) > 2):
        cause = (
            f"{chosen} labels for {counted(len(covered), 'image')} and {name} labels for "
            f"{len(other) - len(shared):,} others"
        )
        remedy = "or give both"
    elif len(shared) > 0.9 * len(covered) and differing > MOST_DISAGREEING * len(shared):
        cause = f"{chosen} and {name} labels, which differ for {counted(differing, 'image')}"
        remedy = "or name a label file"
    else:
        return
    raise FrcnnError(
        f"{tree.root} holds {cause}. Choose with --dataset {chosen}:{tree.root} or "
        f"--dataset {name}:{tree.root}, {remedy}."
    )


def _nothing_found(tree: Tree, only: str | None) -> FrcnnError:
    ours = {
        str(folder)
        for path in tree.passed_over
        for folder in Path(path).parents
        if is_labels_folder(folder.name) and not folder.name.startswith(".")
    }
    hint = (
        f" A model's own labels are read only when named, as in --dataset {min(ours)}"
        if ours
        else ""
    )
    known = "VOC XML, COCO JSON, YOLO, CSV, LabelMe, CVAT, Label Studio, VIA, KITTI or PNG mask"
    return FrcnnError(f"Found no {only or known} labels under {tree.root}.{hint}")
