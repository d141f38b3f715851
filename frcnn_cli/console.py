"""Notices and progress bars, all on stderr. Users' text is never read as markup."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, ProgressColumn

T = TypeVar("T")

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# For an address typed where a file belongs. A `Path` leaves one slash of the two.
_ADDRESS_SECRETS = re.compile(r"(\b(?:rts|rtm|htt)ps?://?)\S*@", re.IGNORECASE)


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that it cannot drive the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def _speaks() -> bool:
    """Of several processes on one job, only the first reports."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


def notice(text: object) -> None:
    if _speaks():
        print(printable(text), file=sys.stderr, flush=True)


def warn(text: object) -> None:
    """A notice of what befell this process alone, which the first one cannot give for it."""
    print(printable(text), file=sys.stderr, flush=True)


def complain(error: object) -> None:
    print(printable(_ADDRESS_SECRETS.sub(r"\1", f"Error: {error}")), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def progress_bar(*details: "ProgressColumn") -> "Progress":
    """A bar that shows on a terminal only, and leaves nothing behind."""
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        *details,
        console=console(stderr=True),
        transient=True,
        refresh_per_second=2,
        redirect_stdout=sys.stdout.isatty(),
        disable=not (sys.stderr.isatty() and _speaks()),
    )


def track(items: Iterable[T], total: int | None, description: str) -> Iterator[T]:
    """With no `total`, the bar shows only how many have gone by."""
    if (total is not None and total < 2) or not sys.stderr.isatty():
        yield from items
        return
    from rich.progress import MofNCompleteColumn, TimeRemainingColumn

    with progress_bar(MofNCompleteColumn(), TimeRemainingColumn()) as bar:
        yield from bar.track(items, total=total, description=description)
