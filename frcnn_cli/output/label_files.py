"""Detections as a dataset that `train` and labelling tools open: labels and clean images."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from frcnn_cli.console import counted, notice
from frcnn_cli.data.media.marks import LABELS_FOLDER
from frcnn_cli.files import new_run_folder
from frcnn_cli.output.label_tools import LabelMeWriter, LabelStudioWriter
from frcnn_cli.output.label_writers import (
    CocoWriter,
    CsvWriter,
    LabelIds,
    LabelWriter,
    VocWriter,
    YoloWriter,
)

WRITERS: dict[str, type[LabelWriter]] = {
    "coco": CocoWriter,
    "voc": VocWriter,
    "yolo": YoloWriter,
    "csv": CsvWriter,
    "labelme": LabelMeWriter,
    "label-studio": LabelStudioWriter,
}


@contextmanager
def new_label_folder(
    parent: Path, label_format: str, classes: Sequence[str], label_ids: Mapping[str, LabelIds]
) -> Iterator[LabelWriter]:
    """Write `model-labelled-N`, which gets that name only once it is whole.

    It is always new, since the user may have corrected the labels in an earlier one.
    """
    with TemporaryDirectory(".partial", f".{LABELS_FOLDER}-", parent) as scratch:
        # Hidden within a hidden one, so that what a kill leaves is no dataset even when named.
        draft = Path(scratch, ".unfinished")
        with WRITERS[label_format](draft, classes, label_ids.get(label_format, ())) as writer:
            yield writer
        if writer.images:
            (folder := new_run_folder(LABELS_FOLDER, parent)).rmdir()
            draft.rename(folder)
            writer.folder = folder
            images = counted(writer.images, "image")
            notice(f"Saved {images}, with {label_format} labels, in {folder}")
            if writer.masked and not writer.holds_masks:
                notice(f"The {label_format} format holds boxes only, so it has no masks.")
            if writer.advice:
                notice(writer.advice.format(folder=folder.resolve()))
