"""The checks that the command line's parser makes, for callers from Python."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

from frcnn_cli.errors import UsageError

NameOrPath = str | os.PathLike[str]
MOST_DEVICES = 64


def as_typed(value: NameOrPath) -> str:
    """A path object is never taken for the name of a public set or model."""
    return value if isinstance(value, str) else os.path.join(os.curdir, value)


def as_list(option: str, values: NameOrPath | Iterable[NameOrPath] | None) -> list[str]:
    if values is None:
        return []
    several = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    names = [as_typed(each) for each in several if isinstance(each, str | os.PathLike)]
    if len(names) < len(several):
        raise UsageError(f"{option} takes a name, a path, or a list of those.")
    return names


def existing_path(option: str, value: NameOrPath | None) -> Path | None:
    if value is not None and not os.path.exists(os.path.expanduser(value)):
        raise UsageError(f"{option}: '{value}' does not exist.")
    return None if value is None else Path(value).expanduser()


def require_count(option: str, value: object, most: int | None = None) -> None:
    if value is not None and not (
        isinstance(value, Integral) and 1 <= int(value) <= (most or int(value))
    ):
        raise UsageError(f"{option} takes a whole number from 1{f' to {most}' if most else ' up'}.")
