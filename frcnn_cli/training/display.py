"""A live line on a terminal; a line every half minute in a log."""

import sys
import time
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich.progress import TaskProgressColumn, TextColumn

from frcnn_cli.console import notice, progress_bar

LOG_EVERY_SECONDS = 30


class Display:
    def __init__(self) -> None:
        self._bar = progress_bar(
            TaskProgressColumn(), TextColumn("{task.fields[status]}", markup=False)
        )
        self._task = self._bar.add_task("Starting", total=1.0, status="")
        self._logged_at = float("-inf")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._bar.stop()

    def update(
        self, epoch: int, progress: float, losses: dict[str, float], speed: float, left: float
    ) -> None:
        parts = " ".join(f"{name} {value:.3f}" for name, value in losses.items())
        status = f"{timedelta(seconds=round(left))} left  {speed:.1f} images/s  {parts}"
        self._bar.update(
            self._task, description=f"Epoch {epoch}", completed=progress, status=status
        )
        if not sys.stderr.isatty() and time.monotonic() - self._logged_at >= LOG_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            notice(f"Epoch {epoch}  {progress:.0%}  {status}")
