"""Reading label text, with errors that name the place."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from frcnn_cli.errors import FrcnnError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
"""A spreadsheet runs a cell that starts with one of these."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FrcnnError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if line.strip():
            yield number, line.strip()


def parse_json(text: str | bytes, place: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FrcnnError(f"{place}: broken JSON: {error}") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_number(text: str, place: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FrcnnError(f"{place}: expected a number such as 45.7, found '{text}'")
    return value


def parse_size(width: object, height: object, place: str) -> tuple[int, int] | None:
    """An image's size as its labels state it; None for one that is left out or 0."""
    across, down = (
        round(parse_number(str(side or "").strip() or "0", place)) for side in (width, height)
    )
    return (across, down) if min(across, down) > 0 and max(across, down) < 2**31 else None
