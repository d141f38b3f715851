"""Naming and writing each input's result files, so that none replaces anything but its own."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from frcnn_cli.data.images import read_header
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing

MARK = b"Annotated by frcnn"
"""The JPEG comment by which our pictures are told from the user's."""


def is_annotated(path: Path) -> bool:
    try:
        return read_header(path).comment == MARK
    except FrcnnError:
        return False


def record_paths(images: Sequence[Path], folder: Path) -> Iterator[Path]:
    """For each image, where its JSON goes in `folder`. Its picture has the same stem.

    Subfolders repeat the inputs' own, from where they part.
    """
    parents = {os.path.dirname(os.path.abspath(image)) for image in images}
    one_drive = len({os.path.splitdrive(parent)[0] for parent in parents}) == 1
    common = os.path.commonpath(parents) if one_drive else None
    inputs = {os.path.realpath(image) for image in images}
    taken = set()
    for image in images:
        inner = folder / os.path.relpath(image.parent, common) if common else folder
        typed = f"{image.stem}-{image.suffix[1:]}"
        names = itertools.chain((image.stem, typed), (f"{typed}-{n}" for n in itertools.count(2)))
        record = next(
            record
            for record in (inner / f"{name}.json" for name in names)
            if str(record).casefold() not in taken and _is_free(record, image, inputs)
        )
        taken.add(str(record).casefold())
        yield record


def _is_free(record: Path, image: Path, inputs: set[str]) -> bool:
    """Whether whatever has these names is an earlier result for the same image."""
    picture = record.with_suffix(".jpg")
    if os.path.exists(picture) and (
        os.path.realpath(picture) in inputs or not is_annotated(picture)
    ):
        return False
    if not os.path.exists(record):
        return True
    try:
        earlier = json.loads(record.read_bytes())
        return earlier.keys() >= {"model", "detections"} and image.samefile(earlier["image"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def write_record(path: Path, record: dict[str, Any]) -> None:
    with replacing(path, durable=False) as scratch:
        scratch.write_bytes(json.dumps(record).encode() + b"\n")


def write_picture(path: Path, picture: Image.Image) -> None:
    with replacing(path, durable=False) as scratch:
        picture.save(scratch, "JPEG", quality=90, comment=MARK)
