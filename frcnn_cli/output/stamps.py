"""What each result file says of its own origin, and pictures that carry it."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from PIL import Image, PngImagePlugin

from frcnn_cli import __version__
from frcnn_cli.data.media.marks import MARK, file_start
from frcnn_cli.data.media.video import read_facts
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing

LONGEST_JPEG_SIDE = 65_500
_COMMENT = re.compile(rf"{MARK}(?: \(([0-9a-f]+) ([0-9a-f]+)\))?")


class Stamp(NamedTuple):
    """Both are empty on a picture that is no single image's result, or is older than stamps."""

    digest: str = ""
    """Of the input's content."""
    settings: str = ""
    """Of all else that decides the result."""

    @property
    def comment(self) -> str:
        return f"{MARK} ({self.digest} {self.settings})" if self.digest else MARK


NO_STAMP = Stamp()


def settings_digest(*settings: object) -> str:
    return hashlib.sha256(ascii((__version__, settings)).encode()).hexdigest()[:16]


def read_stamp(path: Path, record_keys: Collection[str] = ()) -> Stamp | None:
    """None where the file is absent or not ours. A record is ours only with `record_keys`."""
    try:
        if path.suffix in (".json", ".jsonl"):
            with path.open("rb") as file:
                record = json.loads(file.readline())
            is_ours = all(key in record for key in record_keys)
            return Stamp(record["digest"], record["settings"]) if is_ours else None
        is_video = path.suffix == ".mp4"
        text = read_facts(path).comment if is_video else file_start(path).decode("latin-1")
    except (FrcnnError, OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return Stamp(*found.groups("")) if (found := _COMMENT.search(text)) else None


def picture_suffix(size: tuple[int, int]) -> str:
    return ".jpg" if max(size) <= LONGEST_JPEG_SIDE else ".png"


def write_picture(path: Path, picture: Image.Image, stamp: Stamp = NO_STAMP) -> None:
    """As JPEG or PNG, by the suffix. It replaces only our own picture of the same image."""
    if os.path.lexists(path) and not ((old := read_stamp(path)) and old.digest == stamp.digest):
        raise FrcnnError(f"{path} exists and is not ours to replace.")
    with replacing(path, durable=False) as scratch:
        if path.suffix == ".png":
            (text := PngImagePlugin.PngInfo()).add_text("Comment", stamp.comment)
            picture.save(scratch, "PNG", pnginfo=text, icc_profile=None, compress_level=1)
        else:
            picture.save(scratch, "JPEG", quality=90, comment=stamp.comment)
