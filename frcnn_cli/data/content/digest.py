"""The hash that stands for a file's content."""

import hashlib
import os


def content_digest(path: str | os.PathLike[str]) -> str:
    """The first 32 hexadecimal digits of the file's SHA-256."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
