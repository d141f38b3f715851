"""What files of detections and of proposals share: JSON records, in a file or a folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from frcnn_cli.console import counted
from frcnn_cli.data.text import parse_json, read_lines, read_text
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError

T = TypeVar("T")
Box = tuple[float, float, float, float]


def json_records(path: Path, notes: list[str], *keys: str) -> Iterator[tuple[list[Any], object]]:
    """Lists of records and their places, from JSON, JSON Lines, or a folder of those.

    In a folder, a file whose records have none of `keys` is passed over, and `notes` says so.
    """
    if not path.is_dir():
        yield from _read_file(path)
        return
    files = [each for each in walk_files(path) if each.suffix.lower() in (".json", ".jsonl")]
    others = []
    for file in files:
        lists = list(_read_file(file))
        if any(starts_with(records, key) for records, _ in lists for key in keys):
            yield from lists
        else:
            others.append(file)
    if len(others) == len(files):
        raise FrcnnError(f"{path} holds no saved {keys[0]} that frcnn reads.")
    notes += left_out(others, "JSON file", f"with no {keys[0]}")


def _read_file(path: Path) -> Iterator[tuple[list[Any], object]]:
    texts: list[tuple[str, object]] = [(read_text(path), path)]
    if not re.match(r"\s*(\[|\{\s*\n)", texts[0][0]):
        texts = [(line, f"{path}, line {number}") for number, line in read_lines(path)]
    for text, place in texts:
        value = parse_json(text, place)
        yield value if isinstance(value, list) else [value], place


def starts_with(records: list[Any], key: str) -> bool:
    return bool(records) and isinstance(records[0], dict) and key in records[0]


def checked(value: Any, kind: type[T], place: object, what: str = "detections") -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise FrcnnError(f"{place}: not a list of {what}: {error}") from None


def left_out(examples: Sequence[object], noun: str, reason: str) -> list[str]:
    """A note on what was not used, or none if there is nothing."""
    if not examples:
        return []
    return [f"Left out {counted(len(examples), noun)} {reason}, such as {examples[0]}"]
