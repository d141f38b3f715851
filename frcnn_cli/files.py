"""Writing files so that an interruption never leaves half of one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RUNS = Path("runs")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block ends well.

    `durable` waits for the disk, so that a power cut cannot lose both versions.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | memoryview, durable: bool = True) -> None:
    with replacing(path, durable) as scratch:
        scratch.write_bytes(content)


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("frcnn")


def new_run_folder(command: str, parent: Path = RUNS) -> Path:
    """Create `runs/<command>-<n>`, numbered after all that are there."""
    parent.mkdir(parents=True, exist_ok=True)
    names = (re.fullmatch(rf"{command}-(\d+)", entry.name) for entry in parent.iterdir())
    number = max((int(name[1]) for name in names if name), default=0)
    while True:
        number += 1
        try:
            (folder := parent / f"{command}-{number}").mkdir()
        except FileExistsError:  # Another process took this number.
            continue
        return folder
