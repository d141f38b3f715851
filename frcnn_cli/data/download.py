"""Checked downloads. Nothing half-written ever has its final name."""

import hashlib
import tarfile
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from frcnn_cli.console import notice
from frcnn_cli.errors import FrcnnError


class Remote(NamedTuple):
    url: str
    algorithm: str
    digest: str
    """The published checksum, or as much of its start as is published."""
    mirrors: tuple["Remote", ...] = ()
    """Other places for the same content, in the order to try them."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            return hashlib.file_digest(file, self.algorithm).hexdigest().startswith(self.digest)


def fetch(remote: Remote, folder: Path) -> Path:
    """The checked file in `folder`, downloaded unless it is there."""
    path, sources = folder / remote.name, (remote, *remote.mirrors)
    if not path.exists():
        from filelock import FileLock

        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{path.name}.lock"):
            if not path.exists():
                _download_any(sources, path)
                return path
    if not any(source.matches(path) for source in sources):
        raise FrcnnError(f"{path} has the wrong checksum. Delete it, or get {remote.url} anew.")
    return path


def _download_any(sources: tuple[Remote, ...], path: Path) -> None:
    from frcnn_cli.data.transfer import TransferError, size_of

    # Sources with one checksum have the same bytes, so each goes on where another stopped.
    parts = [path.with_name(f"{path.name}.{source.digest[:8]}.partial") for source in sources]
    failures = []
    for source, part in zip(sources, parts, strict=True):
        try:
            _download(source, part)
        except TransferError as error:
            failures.append(f"{source.url}: {error}")
        except OSError as error:  # A full disk, which no mirror would mend.
            failures.append(f"{source.url}: {error}")
            break
        else:
            part.replace(path)
            for other in parts:
                other.unlink(missing_ok=True)
            return
    kept = max(parts, key=size_of)
    resumes = f"The next try goes on from {kept}. " if size_of(kept) else ""
    raise FrcnnError(
        f"Cannot download {'; nor '.join(failures)}. {resumes}You can save it by hand as {path}"
    )


def _download(source: Remote, part: Path) -> None:
    from frcnn_cli.data.transfer import TransferError, complete, size_of

    held = size_of(part)
    notice(f"Downloading {source.url}" + (f", from byte {held:,}" if held else ""))
    complete(source.url, part)
    if source.matches(part):
        return
    part.unlink()
    if not held:
        raise TransferError("it has the wrong checksum")
    _download(source, part)  # The fault may have been in the bytes from before.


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
