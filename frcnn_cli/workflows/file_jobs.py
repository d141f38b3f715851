"""What the commands that work through many files share. One bad file does not stop the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from frcnn_cli.console import complain, counted, notice
from frcnn_cli.data.inputs import find_files
from frcnn_cli.errors import FrcnnError
from frcnn_cli.output.result_folder import Place, ResultFolder

T = TypeVar("T")


@dataclass
class Tally:
    """Counts of images and video frames, and of the errors reported."""

    saved: int = 0
    skipped: int = 0
    failed: int = 0

    def find_files(self, sources: Sequence[str], videos: bool) -> list[Path]:
        paths, complaints = find_files(sources, videos)
        for complaint in complaints:
            self.fail(complaint)
        return paths

    def fail(self, complaint: str) -> None:
        complain(complaint)
        self.failed += 1

    def successes(self, outcomes: Iterable[T | str]) -> Iterator[T]:
        for outcome in outcomes:
            if isinstance(outcome, str):
                self.fail(outcome)
            else:
                yield outcome

    def report(self, folder: ResultFolder, noun: str = "image") -> None:
        if renamed := folder.renamed:
            notice(
                f"{counted(len(renamed), 'result')} took a longer name, so as to replace nothing, "
                f"such as {renamed[0].record} for {renamed[0].source}"
            )
        skipped = f"; {self.skipped:,} had been done" if self.skipped else ""
        if self.saved or self.skipped:
            notice(f"Saved the results of {counted(self.saved, noun)} in {folder.path}{skipped}")


def describe_failure(error: Exception, place: Place) -> str:
    if isinstance(error, FrcnnError):
        return str(error)
    return f"{place.title}: cannot save its result: {error}"


def attempt(work: Callable[[Place], T], place: Place | str) -> T | str:
    """What `work` gives, or else what went wrong, now or in finding the place."""
    if isinstance(place, str):
        return place
    try:
        return work(place)
    except (FrcnnError, OSError) as error:
        return describe_failure(error, place)
