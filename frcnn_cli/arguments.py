"""Lists and sizes, as typed on the command line or given as Python values."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from frcnn_cli.errors import UsageError

Numbers = str | float | Iterable[float]
"""`"1,2"`, `1` or `(1, 2)`."""

SIDES = range(32, 8193)
MOST_LISTED = 30
SELECTIVE_SEARCH = "selective-search"


def _parts(value: Numbers, separators: str = ",") -> list[float]:
    """Empty if any part is no number."""
    if isinstance(value, str):
        value = re.split(f"[{separators}]", value.strip(", "))  # type: ignore[assignment]
    try:
        return [float(part) for part in (value if isinstance(value, Iterable) else [value])]
    except (TypeError, ValueError):
        return []


def require_choice(option: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise UsageError(f"{option} takes {', '.join(choices)}, not '{value}'.")


def comma_list(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise UsageError(f"'{text}' names no class.")
    return names


def parse_numbers(
    option: str, value: Numbers | None, least: float, most: float
) -> tuple[float, ...]:
    """Empty where the option was not given."""
    if value is None:
        return ()
    numbers = _parts(value)
    if not 0 < len(numbers) <= MOST_LISTED or not all(least <= each <= most for each in numbers):
        raise UsageError(
            f"{option} takes up to {MOST_LISTED} numbers from {least:g} to {most:g}, as in a,b."
        )
    return tuple(numbers)


def parse_size(value: Numbers | None) -> tuple[int | None, int | None]:
    """The short and the long side, each None where it was not given."""
    if value is None:
        return None, None
    sides = sorted(_parts(value, ",x"))
    if len(sides) not in (1, 2) or not all(side.is_integer() and side in SIDES for side in sides):
        raise UsageError(
            f"--size takes SHORT or SHORT,LONG, from {SIDES[0]} to {SIDES[-1]} pixels."
        )
    return int(sides[0]), int(sides[1]) if sides[1:] else None


def parse_shape(value: Numbers | None) -> tuple[int, int] | None:
    """A width and a height."""
    if value is None:
        return None
    sides = _parts(value, ",x")
    if len(sides) != 2 or not all(side.is_integer() and side in SIDES for side in sides):
        raise UsageError(f"--shape takes WIDTH,HEIGHT, from {SIDES[0]} to {SIDES[-1]} pixels.")
    return int(sides[0]), int(sides[1])


def proposals_file(typed: str | None, *names: str) -> Path | None:
    """The absolute path that `--proposals` gives, unless it gives one of `names`."""
    if typed is None or typed in names:
        return None
    if not (path := Path(typed).expanduser()).exists():
        raise UsageError(f"--proposals takes {', '.join(names)} or a path, and '{typed}' is none.")
    return path.resolve()


def svd_ranks(svd: bool, ranks: Numbers | None) -> tuple[int, ...] | None:
    """Empty for the default ranks, and None for no SVD."""
    given = tuple(map(int, parse_numbers("--svd-ranks", ranks, 1, 2**16)))
    return given if svd or given else None
