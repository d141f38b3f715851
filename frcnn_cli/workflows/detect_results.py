"""The main process's account of a `detect` job: its dataset, tables, ranking and notices."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from frcnn_cli.console import counted, notice
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.output.count_files import RowFile
from frcnn_cli.output.crops import frame_name
from frcnn_cli.output.result_folder import ResultFolder
from frcnn_cli.workflows.detect_job import Saved
from frcnn_cli.workflows.detect_options import SaveOptions
from frcnn_cli.workflows.file_jobs import Tally
from frcnn_cli.workflows.totals import Bookkeeper, Totals

if TYPE_CHECKING:
    from frcnn_cli.output.label_files import LabelWriter
    from frcnn_cli.workflows.ranking import Ranked


@dataclass
class DetectResult(Tally):
    """The paths are None for what was not written."""

    path: Path | None = None
    labels_path: Path | None = None
    counts_path: Path | None = None
    crossings_path: Path | None = None
    ranking_path: Path | None = None
    totals: Totals = field(default_factory=Totals)
    ranking: list["Ranked"] = field(default_factory=list)
    dropped: int = 0
    """The frames that a live source passed over, to keep up."""


class Collector(ExitStack):
    """Takes every process's results in order, and fills in `result`."""

    def __init__(
        self,
        result: DetectResult,
        folder: ResultFolder,
        info: ModelInfo,
        saving: SaveOptions,
        has_line: bool,
        is_stream: bool,
    ) -> None:
        super().__init__()
        self._result, self._folder, self._info, self._ranks = result, folder, info, saving.rank
        self.labels: LabelWriter | None = None
        if saving.label_format:
            from frcnn_cli.output.label_files import new_label_folder

            self.labels = self.enter_context(
                new_label_folder(folder.path, saving.label_format, info.classes, info.label_ids)
            )
        self._books = self.enter_context(Bookkeeper(folder.path, info.classes, has_line, is_stream))
        self._doubts: dict[str, float] = {}
        self._capped: dict[str, None] = {}
        self._has_photos = False

    def add(self, saved: Saved) -> None:
        place = saved.place
        self._books.add(saved)
        if self.labels and (frame := saved.clean_frame):
            self.labels.add(frame, frame_name(place.name, saved.record["frame"]), saved.found)
            frame.unlink()
        elif self.labels:
            self.labels.add(place.source, place.name, saved.found)
        if self._ranks and not place.is_video:
            self._doubts[place.title] = saved.record["doubt"]
        if saved.found.capped:
            self._capped[place.title] = None
        self._has_photos |= not place.is_video
        self._result.skipped += saved.skipped
        self._result.saved += not saved.skipped

    def finish(self) -> None:
        result, renamed = self._result, {place.title for place in self._folder.renamed}
        result.path, result.totals = self._folder.path, self._books.totals
        if result.saved + result.skipped:
            result.counts_path, result.crossings_path = self._books.settle(renamed)
        self.close()
        if self.labels and self.labels.images:
            result.labels_path = self.labels.folder
        if self._doubts:
            self._rank(self._doubts.keys() - renamed)
        if self._capped:
            first, *rest = self._capped
            more = f", as do {len(rest):,} more" if rest else ""
            notice(f"{first} fills the model's detection limit{more}; it may hold more objects.")
        if result.dropped:
            notice(f"Dropped {counted(result.dropped, 'frame')} to keep up; --no-live takes each.")
        result.report(self._folder, "image" if self._has_photos else "frame")

    def _rank(self, redone: set[str]) -> None:
        from frcnn_cli.workflows.ranking import Ranked, rank_photos

        self._result.ranking = rank_photos(self._doubts, self._info)
        with RowFile(self._folder.path, "ranking", Ranked._fields, live=False) as table:
            for row in self._result.ranking:
                table.add(*row)
            self._result.ranking_path = table.settle(redone)
