"""Checked downloads. Nothing half-written ever has its final name."""

import hashlib
import http.client
import tarfile
import tempfile
import urllib.request
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from frcnn_cli.console import notice, progress_bar
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing

TIMEOUT_SECONDS = 30


class Remote(NamedTuple):
    url: str
    algorithm: str
    digest: str
    """The published checksum, or as much of its start as is published."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            return hashlib.file_digest(file, self.algorithm).hexdigest().startswith(self.digest)


def fetch(remote: Remote, folder: Path) -> Path:
    """The checked file in `folder`, downloaded unless it is there."""
    path = folder / remote.name
    if path.exists():
        if not remote.matches(path):
            raise FrcnnError(f"{path} has the wrong checksum. Delete it, or get {remote.url} anew.")
        return path
    notice(f"Downloading {remote.url}")
    try:
        with replacing(path) as scratch:
            _transfer(remote, scratch)
            if not remote.matches(scratch):
                raise OSError("it was cut off or has the wrong checksum")
    except (OSError, http.client.HTTPException) as error:
        raise FrcnnError(
            f"Cannot download {remote.url}: {error}. You can save it by hand as {path}"
        ) from None
    return path


def _transfer(remote: Remote, path: Path) -> None:
    from rich.progress import DownloadColumn, TimeRemainingColumn, TransferSpeedColumn

    with (
        urllib.request.urlopen(remote.url, timeout=TIMEOUT_SECONDS) as response,
        path.open("wb") as file,
        progress_bar(DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()) as bar,
    ):
        task = bar.add_task(remote.name, total=response.length)
        while block := response.read(1 << 20):
            file.write(block)
            bar.advance(task, len(block))


def unpack(archive: Path, folder: Path, last: str) -> None:
    """Merge `archive` into `folder`. The member `last` arrives last, as proof of the rest."""
    notice(f"Unpacking {archive}")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".unpacking-") as scratch:
        try:
            _extract(archive, scratch)
        except (tarfile.TarError, zipfile.BadZipFile) as error:
            raise FrcnnError(f"Refusing to unpack {archive}: {error}") from None
        _merge(Path(scratch), folder, Path(scratch, last))


def _extract(archive: Path, folder: str) -> None:
    if archive.suffix != ".zip":
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
        return
    with zipfile.ZipFile(archive) as zipped:
        for name in zipped.namelist():
            if ".." in PurePosixPath(name).parts or name.startswith("/"):
                raise zipfile.BadZipFile(f"'{name}' would land outside the folder")
        zipped.extractall(folder)


def _merge(source: Path, target: Path, last: Path) -> None:
    for entry in sorted(source.iterdir(), key=last.is_relative_to):
        if entry.is_dir() and (target / entry.name).is_dir():
            _merge(entry, target / entry.name, last)
        elif not (target / entry.name).exists():
            entry.replace(target / entry.name)
