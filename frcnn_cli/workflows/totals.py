"""Adding up a job's results: its tables on disk, and the totals that close it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from frcnn_cli.frames import TRACK_IDS, FrameDetections
from frcnn_cli.inference.counting import FORGET_SECONDS, Crossing
from frcnn_cli.output.count_files import RowFile
from frcnn_cli.workflows.detect_job import Saved

_FIRST_COLUMNS = ("image", "frame", "time")


@dataclass
class Totals:
    """Each is by class."""

    objects: Counter[str] = field(default_factory=Counter)
    """In all photos."""
    photos: Counter[str] = field(default_factory=Counter)
    """The photos that hold one or more."""
    frames: Counter[str] = field(default_factory=Counter)
    """The frames of video that hold one or more."""
    most_at_once: Counter[str] = field(default_factory=Counter)
    tracks: Counter[str] = field(default_factory=Counter)
    crossings: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By direction, and then by class."""


class Bookkeeper(ExitStack):
    """Takes each result once, in order. Its memory does not grow with a video's length."""

    def __init__(self, folder: Path, classes: Sequence[str], has_line: bool, live: bool) -> None:
        super().__init__()
        self.totals, self._classes, self._inputs = Totals(), classes, set[str]()
        names = [f"{name} (class)" if name in _FIRST_COLUMNS else name for name in classes]
        self._counts = self.enter_context(
            RowFile(folder, "counts", [*_FIRST_COLUMNS, *names], live)
        )
        self._crossings = None
        if has_line:
            headings = ["video", *Crossing._fields]
            self._crossings = self.enter_context(RowFile(folder, "crossings", headings, live))
        self._tracks: dict[int, tuple[str, float]] = {}

    def add(self, saved: Saved) -> None:
        name, found, totals = saved.place.title, saved.found, self.totals
        counts = Counter(found.labels)
        when = saved.record.get("frame", ""), saved.record.get("time", "")
        self._counts.add(name, *when, *(counts[label] for label in self._classes))
        if name not in self._inputs:
            self._inputs.add(name)
            self._tracks = {}
        if not isinstance(found, FrameDetections):
            totals.objects += counts
            totals.photos.update(counts.keys())
            return
        totals.frames.update(counts.keys())
        totals.most_at_once |= counts
        if TRACK_IDS in found.extras:
            self._count_tracks(found)
        for crossing in saved.crossings if self._crossings else ():
            self._crossings.add(name, *crossing)  # type: ignore[union-attr]
            totals.crossings[crossing.direction][crossing.label] += 1

    def _count_tracks(self, found: FrameDetections) -> None:
        """Each under the class that it had last."""
        for track_id, label in zip(found.track_ids.tolist(), found.labels, strict=True):
            if known := self._tracks.get(track_id):
                self.totals.tracks[known[0]] -= 1
            self.totals.tracks[label] += 1
            self._tracks[track_id] = label, found.time
        oldest = found.time - FORGET_SECONDS
        self._tracks = {key: each for key, each in self._tracks.items() if each[1] >= oldest}

    def settle(self, renamed: Collection[str]) -> tuple[Path, Path | None]:
        """Name the two tables. Inputs that were `renamed` are not their earlier namesakes."""
        self.totals.tracks = +self.totals.tracks
        redone = self._inputs.difference(renamed)
        return self._counts.settle(redone), self._crossings.settle(
            redone
        ) if self._crossings else None
