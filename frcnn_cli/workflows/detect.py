"""Detecting in many files and saving the results. One bad file does not stop the rest."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from frcnn_cli.console import notice
from frcnn_cli.data.media.containers import is_video
from frcnn_cli.data.media.images import load_picture, read_header
from frcnn_cli.data.media.video import (
    Frame,
    read_facts,
    read_frames,
)
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import new_run_folder, replacing
from frcnn_cli.serving.detector import Detector
from frcnn_cli.output.drawing import annotate
from frcnn_cli.output.result_folder import (
    LABELS_FOLDER,
    MARK,
    Place,
    describe_failure,
    find_places,
    write_crops,
    write_picture,
    write_record,
)
from frcnn_cli.output.video_writer import video_writer
from frcnn_cli.parallel import ordered_map

RECORD_KEYS = {"model", "detections"}


class Saved(NamedTuple):
    """One image or video frame."""

    place: Place
    record: dict[str, Any]
    found: Detections
    skipped: bool = False


def count_pictures(paths: Sequence[Path]) -> int:
    count = len(paths)
    for video in filter(is_video, paths):
        with suppress(FrcnnError):  # It is named when its turn comes.
            count += max(0, read_facts(video).frames - 1)
    return count


@dataclass(frozen=True)
class DetectJob:
    detector: Detector
    folder: Path
    pictures: bool = True
    crops: bool = False
    skip_done: bool = False
    label_format: str | None = None

    def run(self, paths: Sequence[Path]) -> Iterator[Saved | str]:
        """For each image and frame in turn, what was saved or else what went wrong."""
        if not self.label_format:
            yield from self._detect(paths)
            return
        from frcnn_cli.output.label_files import WRITERS

        # Always a new folder, since the user may have corrected the labels in an earlier one.
        folder = new_run_folder(LABELS_FOLDER, self.folder)
        with WRITERS[self.label_format](folder, self.detector.classes) as writer:
            for outcome in self._detect(paths):
                if isinstance(outcome, Saved) and not is_video(outcome.place.source):
                    writer.add(outcome.place.source, outcome.place.name, outcome.found)
                yield outcome
        notice(f"Saved the images, with {self.label_format} labels, in {folder}")

    def _detect(self, paths: Sequence[Path]) -> Iterator[Saved | str]:
        places = find_places(paths, self.folder, RECORD_KEYS)
        for video, alike in groupby(places, lambda place: is_video(place.source)):
            if not video:
                yield from ordered_map(self._try_image, alike, self.detector.workers)
                continue
            for place in alike:
                try:
                    yield from [done] if (done := self._done(place)) else self._video(place)
                except (FrcnnError, OSError) as error:
                    yield describe_failure(error, place)

    def _done(self, place: Place) -> Saved | None:
        record = place.earlier_record(RECORD_KEYS) if self.skip_done else None
        if not record or record["model"] != self.detector.name:
            return None
        is_current = place.record.stat().st_mtime >= place.source.stat().st_mtime
        if not is_current or (self.pictures and not place.picture.exists()):
            return None
        return Saved(place, record, Detections.from_dict(record, self.detector.classes), True)

    def _record(self, place: Place, found: Detections, **when: float) -> dict[str, Any]:
        return {"image": str(place.source), **when, "model": self.detector.name, **found.to_dict()}

    def _try_image(self, place: Place) -> Saved | str:
        try:
            return self._done(place) or self._image(place)
        except (FrcnnError, OSError) as error:
            return describe_failure(error, place)

    def _image(self, place: Place) -> Saved:
        if not (self.pictures or self.crops):
            found = self.detector(place.source)
        else:
            image = load_picture(place.source, max_megapixels=self.detector.max_megapixels).image
            # A JPEG is decoded anew, at a fraction, so that drawing does not change the answer.
            anew = read_header(place.source).is_jpeg and not self.detector.tile
            found = self.detector(place.source if anew else image)
            if self.crops:
                write_crops(place, image, found, None)
            if self.pictures:
                write_picture(place.picture, annotate(image, found))
        write_record(place.record, record := self._record(place, found))  # Last: it marks "done".
        return Saved(place, record, found)

    def _video(self, place: Place) -> Iterator[Saved]:
        def work(frame: Frame) -> tuple[Frame, Detections]:
            found = self.detector(frame.image)
            if self.crops:
                write_crops(place, frame.image, found, frame.number)
            if self.pictures:
                annotate(frame.image, found)
            return frame, found

        facts = read_facts(place.source)
        if facts.pixels > self.detector.max_megapixels * 1e6:
            raise FrcnnError(
                f"{place.source}: its frames are above the limit that --max-megapixels raises"
            )
        with ExitStack() as stack:
            lines = stack.enter_context(stack.enter_context(replacing(place.record)).open("w"))
            write = None
            if self.pictures:
                scratch = stack.enter_context(replacing(place.picture))
                write = stack.enter_context(video_writer(scratch, facts.rate, MARK))
            frames = read_frames(place.source)
            for frame, found in ordered_map(work, frames, self.detector.workers):
                record = self._record(
                    place, found, frame=frame.number, time=round(frame.seconds, 4)
                )
                print(json.dumps(record), file=lines)
                if write:
                    write(frame)
                yield Saved(place, record, found)
            if not lines.tell():
                raise FrcnnError(f"{place.source}: it has no frame that can be read")
