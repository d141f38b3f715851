"""Bringing a URL's bytes into a file, from wherever an earlier attempt stopped."""

import os
import time
from http import HTTPStatus
from pathlib import Path, PurePosixPath

import requests
from rich.progress import DownloadColumn, TimeRemainingColumn, TransferSpeedColumn

from frcnn_cli.console import notice, progress_bar

CONNECT_SECONDS, STALL_SECONDS = 10, 30
PAUSES = (1.0, 2.0, 4.0, 8.0)
"""The seconds before each retry. An attempt that brings new bytes starts the list anew."""
BLOCK_BYTES = 1 << 16
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class TransferError(Exception):
    """The host's or the network's fault, where an `OSError` is the disk's."""


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def complete(url: str, path: Path) -> None:
    """Append to `path` whatever it lacks of `url`. It never loses a byte."""
    pauses = iter(PAUSES)
    while True:
        before = size_of(path)
        try:
            return _append(url, path, before)
        except requests.RequestException as error:
            if size_of(path) > before:
                pauses = iter(PAUSES)
            pause = next(pauses, None) if _may_pass(error) else None
            if pause is None:
                raise TransferError(_cause(error)) from None
            notice(f"Trying again in {pause:g} s: {_cause(error)}")
            time.sleep(pause)


def _may_pass(error: requests.RequestException) -> bool:
    if error.response is not None:
        return error.response.status_code in _PASSING_STATUSES
    return not isinstance(error, ValueError | requests.exceptions.SSLError)


def _cause(error: BaseException) -> str:
    """The innermost error's words, without the three layers that wrap them."""
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "it was cut off"
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    inner = error.__cause__ or error.__context__
    return _cause(inner) if inner else str(error)


def _append(url: str, path: Path, held: int) -> None:
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    timeout = CONNECT_SECONDS, STALL_SECONDS
    with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
        if held and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is missing.
        response.raise_for_status()
        # A host that ignores the range sends from the start.
        position = held if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        length = response.raw.length_remaining
        with (
            path.open("ab") as file,
            progress_bar(DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()) as bar,
        ):
            total = None if length is None else position + length
            task = bar.add_task(PurePosixPath(url).name, total=total, completed=position)
            for block in response.iter_content(BLOCK_BYTES):
                file.write(block[max(0, held - position) :])
                position += len(block)
                bar.update(task, completed=position)
            file.flush()
            os.fsync(file.fileno())
    if position < held:  # A network's sign-in page, say.
        raise TransferError("it sent something shorter than the part that is here")
