"""Detecting in each image or video and writing its files, unless they stand written already."""

import json
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.data.media.decoding import DamagedVideoError
from frcnn_cli.data.media.images import load_picture, read_header
from frcnn_cli.data.media.video import Frame, read_facts, read_frames
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing, write_file
from frcnn_cli.inference.backends.base import aspect_ratio
from frcnn_cli.output.crops import frame_name, write_crops
from frcnn_cli.output.drawing import annotate
from frcnn_cli.output.result_folder import Place, Record
from frcnn_cli.output.stamps import write_picture
from frcnn_cli.output.video_writer import video_writer
from frcnn_cli.parallel import ordered_map, sorted_map
from frcnn_cli.serving.detector import Detector
from frcnn_cli.workflows.file_jobs import attempt, describe_failure

RECORD_KEYS = ("model", "detections")


class Saved(NamedTuple):
    """One image or video frame."""

    place: Place
    record: Record
    found: Detections
    skipped: bool = False
    clean_frame: Path | None = None
    """A video's frame as a scratch JPEG file, where a dataset is being written."""


def _shape(numbered: tuple[int, Place | str]) -> float:
    return aspect_ratio(numbered[1].source) if isinstance(numbered[1], Place) else 0


@dataclass(frozen=True)
class DetectJob:
    detector: Detector
    pictures: bool
    crops: bool
    skip_done: bool
    clean_frames: Path | None
    """The folder for each `Saved.clean_frame`, if any are wanted."""

    def run(
        self, places: Iterable[tuple[int, Place | str]]
    ) -> Generator[tuple[int, Saved | str], None, None]:
        """For each image and frame: its place's number, and its result or what went wrong."""
        for videos, alike in groupby(places, lambda p: isinstance(p[1], Place) and p[1].is_video):
            if not videos:
                yield from sorted_map(
                    lambda each: (each[0], attempt(self._image, each[1])),
                    alike,
                    self.detector.workers,
                    _shape if self.detector.backend.prefers_equal_shapes else None,
                )
                continue
            for number, place in alike:
                assert isinstance(place, Place)
                try:
                    frames = self._replay(place) if self._is_done(place) else self._video(place)
                    with closing(frames):  # An interruption leaves no partial file.
                        yield from ((number, each) for each in frames)
                except (FrcnnError, OSError) as error:
                    yield number, describe_failure(error, place)

    def _is_done(self, place: Place) -> bool:
        """Whether every file asked for is there, from the same content, model and options."""
        wanted = {place.record, place.picture} if self.pictures else {place.record}
        if not self.skip_done or place.damage_note in place.earlier or wanted - place.current:
            return False
        try:
            objects = sum(len(self._found_in(record)) for record in place.read_records())
        except (ValueError, KeyError, TypeError):  # Cut short or edited.
            return False
        return not self.crops or objects == len(place.current - {place.record, place.picture})

    def _found_in(self, record: Record) -> Detections:
        return Detections.from_dict(record, self.detector.classes)

    def _replay(self, place: Place) -> Generator[Saved, None, None]:
        """The earlier results, under the names that the input and the model have now."""
        names = {"image": str(place.source), "model": self.detector.name}
        if not names.items() <= next(place.read_records()).items():
            place.write_records([record | names for record in place.read_records()])
        place.remove_stale()
        frames = read_frames(place.source) if self.clean_frames and place.is_video else iter(())
        for record in place.read_records():
            frame = next(frames, None)
            yield Saved(place, record, self._found_in(record), True, self._clean(frame))

    def _clean(self, frame: Frame | None) -> Path | None:
        if not (frame and self.clean_frames):
            return None
        frame.image.save(path := self.clean_frames / f".{os.urandom(8).hex()}", "JPEG", quality=95)
        return path

    def _record(self, place: Place, found: Detections, **when: float) -> Record:
        return place.stamped(**when, model=self.detector.name, **found.to_dict())

    def _image(self, place: Place) -> Saved:
        if self._is_done(place):
            return next(self._replay(place))
        if not (self.pictures or self.crops):
            found = self.detector(place.source)
        else:
            image = load_picture(place.source, max_megapixels=self.detector.max_megapixels).image
            # A JPEG is decoded anew, at a fraction, so that drawing does not change the answer.
            anew = read_header(place.source).is_jpeg and not self.detector.tile
            found = self.detector(place.source if anew else image)
            if self.crops:
                write_crops(place.folder, place.name, image, found, place.stamp)
            if self.pictures:
                write_picture(place.picture, annotate(image, found), place.stamp)
        place.write_records([record := self._record(place, found)])
        place.remove_stale()
        return Saved(place, record, found)

    def _frame(self, place: Place, frame: Frame) -> tuple[Frame, Saved]:
        found, clean = self.detector(frame.image), self._clean(frame)
        if self.crops:
            name = frame_name(place.name, frame.number)
            write_crops(place.folder, name, frame.image, found, place.stamp)
        if self.pictures:
            annotate(frame.image, found)
        record = self._record(place, found, frame=frame.number, time=round(frame.seconds, 4))
        return frame, Saved(place, record, found, clean_frame=clean)

    def _video(self, place: Place) -> Generator[Saved | str, None, None]:
        facts, damage = read_facts(place.source), []
        if facts.pixels > self.detector.max_megapixels * 1e6:
            raise FrcnnError(
                f"{place.source}: its frames are above the limit that --max-megapixels raises"
            )

        def readable_frames() -> Iterator[Frame]:
            try:
                yield from read_frames(place.source)
            except DamagedVideoError as error:
                damage.append(f"{error}; the frames that could be read are saved")

        with ExitStack() as stack:
            lines = stack.enter_context(stack.enter_context(replacing(place.record)).open("w"))
            write = None
            if self.pictures:
                scratch = stack.enter_context(replacing(place.picture))
                tags = (place.stamp.comment, facts.primaries, facts.transfer)
                write = stack.enter_context(video_writer(scratch, facts.rate, *tags))
            work = partial(self._frame, place)
            for frame, saved in ordered_map(work, readable_frames(), self.detector.workers):
                print(json.dumps(saved.record), file=lines)
                if write:
                    write(frame)
                yield saved
            if damage:  # Before the record takes its name, so that it never looks whole.
                note = f"{place.stamp.comment}\n{damage[0]}\n"
                write_file(place.damage_note, note.encode(errors="replace"))
        place.remove_stale()
        yield from damage
