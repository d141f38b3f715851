"""Every image and label file under a dataset is used, or counted under a reason."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from frcnn_cli.data.collection import Collection
from frcnn_cli.data.folder_names import WHOLE
from frcnn_cli.data.formats.lists import IN_NO_SPLIT, SEGMENTATION, UNLISTED
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.pairing.index import Index
from frcnn_cli.data.sources import Source, format_and_path
from frcnn_cli.data.tree import LABEL_SUFFIXES, OUR_OUTPUT, folder_of

BACKGROUND = "images with no label file, taken to hold no object"
_IDLE_SPLITS = {WHOLE: "outside the split folders", UNLISTED: IN_NO_SPLIT}


def unused_files(collection: Collection, dropped: Mapping[str, str]) -> dict[str, list[str]]:
    """By reason. `dropped` gives the reason for each labelled image that was left out."""
    used, reasons = set[str](), dict[str, str]()
    for source in collection.sources:
        used.update(source.reading.support)
        for split, raw in source.reading.splits.items():
            if split.startswith(SEGMENTATION):  # Its images are those of the other splits.
                continue
            idle = (
                None
                if split in source.used_splits
                else _IDLE_SPLITS.get(
                    split, f"in the split '{split}', which neither trains nor scores"
                )
            )
            for image in raw.images:
                files = filter(None, (image.path if image.found else None, image.label_file))
                if reason := idle or dropped.get(image.path):
                    reasons.update(dict.fromkeys(files, reason))
                else:
                    used.update(files)
    for source in collection.sources:
        reasons = dict(_never_read(source, used, reasons)) | source.reading.unused | reasons
    by_reason = defaultdict(list)
    for path in sorted(reasons.keys() - used):
        by_reason[reasons[path]].append(path)
    return dict(by_reason)


def _never_read(
    source: Source, used: set[str], known: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    if (tree := source.tree) is None:
        return
    index = Index(tree, tree.images)
    # A label file that was named outright answers only for the folders that it leads to.
    is_folder = format_and_path(source.locator)[1].is_dir()
    folders = set() if is_folder else set(map(folder_of, filter(used.__contains__, tree.images)))
    for path in (*tree.images, *tree.passed_over):
        if path not in used and path not in known and (is_folder or folder_of(path) in folders):
            reason = tree.passed_over.get(path) or (OUR_OUTPUT if is_our_picture(path) else None)
            yield path, reason or ("masks" if index.may_be_mask(path) else "images with no labels")
    for path in tree.files(*LABEL_SUFFIXES) if is_folder else ():
        yield path, "files that hold no labels of this set"


def liberties(collection: Collection) -> dict[str, list[str]]:
    """What was taken for granted in pairing labels and images, by kind."""
    notes: dict[str, list[str]] = defaultdict(list)
    for source in collection.sources:
        for kind, places in source.reading.notes.items():
            notes[kind] += dict.fromkeys(places)
        images = (
            image
            for split in source.used_splits
            if source.is_own
            for image in source.reading.splits[split].images
        )
        notes[BACKGROUND] += dict.fromkeys(image.path for image in images if not image.label_file)
    return {kind: places for kind, places in notes.items() if places}
