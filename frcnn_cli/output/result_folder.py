"""Naming and writing each input's result files, so that none replaces anything but its own."""

import itertools
import json
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from frcnn_cli.data.inputs import find_files
from frcnn_cli.data.media.containers import is_video
from frcnn_cli.data.media.images import read_header
from frcnn_cli.data.media.video import read_facts
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing, write_file

LABELS_FOLDER = "model-labelled"
MARK = "Annotated by frcnn"
"""The comment by which our pictures and videos are told from the user's."""


class Place(NamedTuple):
    """Where one input's results go."""

    source: Path
    folder: Path
    name: Path
    """Below `folder`, with the input's own suffix; no two inputs share its stem."""

    @property
    def record(self) -> Path:
        return self.folder / self.name.with_suffix(".jsonl" if is_video(self.source) else ".json")

    @property
    def picture(self) -> Path:
        return self.folder / self.name.with_suffix(".mp4" if is_video(self.source) else ".jpg")

    def earlier_record(self, keys: set[str]) -> dict[str, Any] | None:
        """What an earlier call wrote here for the same input; of a video, its first frame.

        `keys` tell such a record from the user's own files.
        """
        try:
            with self.record.open("rb") as file:
                record = json.loads(file.readline())
            ours = record.keys() >= keys and self.source.samefile(record["image"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None
        return record if ours else None


def is_annotated(path: Path) -> bool:
    try:
        return (
            read_facts(path).comment == MARK
            if is_video(path)
            else read_header(path).comment == MARK.encode()
        )
    except FrcnnError:
        return False


def list_inputs(
    sources: Sequence[str], suffixes: Collection[str], out: Path | None
) -> tuple[list[Path], list[str]]:
    """The files to work on, without what an earlier call wrote into `out`."""
    inside = os.path.join(os.path.realpath(out), "") if out else None

    def is_result(path: Path) -> bool:
        real = os.path.realpath(path)
        if not (inside and real.startswith(inside)):
            return False
        return real.removeprefix(inside).startswith(LABELS_FOLDER) or is_annotated(path)

    return find_files(sources, suffixes, is_result)


def find_places(sources: Sequence[Path], folder: Path, keys: set[str]) -> Iterator[Place]:
    """Subfolders repeat the inputs' own, from where those part."""
    parents = {os.path.dirname(os.path.abspath(source)) for source in sources}
    one_drive = len({os.path.splitdrive(parent)[0] for parent in parents}) == 1
    common = os.path.commonpath(parents) if one_drive else None
    inputs = {os.path.realpath(source) for source in sources}
    taken = {"classes"}  # YOLO's list of names would meet a label file of that name.

    def is_free(place: Place) -> bool:
        picture, stem = place.picture, str(place.name.with_suffix("")).casefold()
        is_foreign = os.path.exists(picture) and (
            os.path.realpath(picture) in inputs or not is_annotated(picture)
        )
        if (
            stem in taken
            or is_foreign
            or (os.path.exists(place.record) and not place.earlier_record(keys))
        ):
            return False
        taken.add(stem)
        return True

    for source in sources:
        inner = Path(os.path.relpath(source.parent, common) if common else "")
        typed = f"{source.stem}-{source.suffix[1:]}"
        stems = itertools.chain((source.stem, typed), (f"{typed}-{n}" for n in itertools.count(2)))
        places = (
            Place(source, folder, inner / f"{stem}{source.suffix or '.jpg'}") for stem in stems
        )
        yield next(filter(is_free, places))


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_file(path, json.dumps(record).encode() + b"\n", durable=False)


def write_picture(path: Path, picture: Image.Image) -> None:
    if path.exists() and not is_annotated(path):
        raise FrcnnError(f"{path} exists and is not ours to replace.")
    with replacing(path, durable=False) as scratch:
        picture.save(scratch, "JPEG", quality=90, comment=MARK)


def write_crops(place: Place, image: Image.Image, found: Detections, frame: int | None) -> None:
    """Each object as `crops/CLASS/NAME-N.jpg`."""
    stem = place.name.stem if frame is None else f"{place.name.stem}-frame{frame}"
    for number, each in enumerate(found, start=1):
        folder = re.sub(r"[^\w -]", "_", each.label)[:60].strip() or "_"
        x1, y1, x2, y2 = each.box
        crop = image.crop((math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)))
        write_picture(
            place.folder / "crops" / folder / place.name.with_name(f"{stem}-{number}.jpg"), crop
        )


def describe_failure(error: Exception, place: Place) -> str:
    if isinstance(error, FrcnnError):
        return str(error)
    return f"{place.source}: cannot save its result: {error}"
