"""How our own output is told from the user's data."""

import os
import re

MARK = "Annotated by frcnn"
"""A comment near the start of every picture that we write."""
LABELS_FOLDER = "model-labelled"
_MARK_WITHIN = 512


def is_labels_folder(name: str) -> bool:
    """Whether a folder of this name holds the labels that `detect --format` wrote."""
    return re.fullmatch(rf"{LABELS_FOLDER}-\d+", name) is not None


def file_start(path: str | os.PathLike[str], length: int = _MARK_WITHIN) -> bytes:
    """By default, the bytes among which the mark would be; none if the file cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(length)
    except OSError:
        return b""


def is_our_picture(path: str | os.PathLike[str]) -> bool:
    return MARK.encode() in file_start(path)
