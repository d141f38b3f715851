"""Detecting in each image or video and writing its files, unless they stand written already."""

import json
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from frcnn_cli.data.media.images import load_picture, read_header
from frcnn_cli.data.media.video import Frame, Video, VideoFile, read_frames
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing, write_file
from frcnn_cli.frames import FrameDetections
from frcnn_cli.inference.backends.base import aspect_ratio
from frcnn_cli.inference.counting import Crossing, Line, LineCounter
from frcnn_cli.inference.doubt import LEAST_SCORE, expected_mistakes
from frcnn_cli.output.count_overlay import draw_line
from frcnn_cli.output.crops import frame_name, write_crops
from frcnn_cli.output.drawing import annotate
from frcnn_cli.output.result_folder import Place, Record
from frcnn_cli.output.stamps import write_picture
from frcnn_cli.output.video_writer import video_writer
from frcnn_cli.parallel import ordered_map, sorted_map
from frcnn_cli.serving.detector import Detector
from frcnn_cli.workflows.detect_options import SaveOptions, VideoOptions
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
    crossings: Sequence[Crossing] = ()


class _Counted(NamedTuple):
    """A frame's detections, and how the line stands after it."""

    found: FrameDetections
    crossings: Sequence[Crossing] = ()
    line: Line | None = None
    totals: dict[str, int] | None = None


def _shape(numbered: tuple[int, Place | str]) -> float:
    return aspect_ratio(numbered[1].source) if isinstance(numbered[1], Place) else 0


@dataclass(frozen=True)
class DetectJob:
    detector: Detector
    saving: SaveOptions
    video: VideoOptions
    clean_frames: Path | None
    """The folder for each `Saved.clean_frame`, if any are wanted."""
    stream: Video | None = None
    """What a place that is no file reads."""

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
        wanted = {place.record, place.picture} if self.saving.pictures else {place.record}
        if (
            not self.saving.skip_done
            or place.damage_note in place.earlier
            or wanted - place.current
        ):
            return False
        try:
            objects = sum(len(self._found_in(record)) for record in place.read_records())
            if self.saving.rank and not place.is_video:
                float(next(place.read_records())["doubt"])
        except (ValueError, KeyError, TypeError):  # Cut short, edited, or not ranked.
            return False
        return not self.saving.crops or objects == len(
            place.current - {place.record, place.picture}
        )

    def _found_in(self, record: Record) -> Detections:
        kind = FrameDetections if "frame" in record else Detections
        return kind.from_dict(record, self.detector.classes)

    def _replay(self, place: Place) -> Generator[Saved, None, None]:
        """The earlier results, under the names that the input and the model have now."""
        names = {"image": place.title, "model": self.detector.name}
        if not names.items() <= next(place.read_records()).items():
            place.write_records([record | names for record in place.read_records()])
        place.remove_stale()
        counter = self._counter()
        frames: Iterator[Frame] = iter(())
        if self.clean_frames and place.is_video:
            frames = read_frames(place.source, self.video.stride)
        for record in place.read_records():
            found, frame = self._found_in(record), next(frames, None)
            crossings = (
                counter.update(found) if counter and isinstance(found, FrameDetections) else ()
            )
            yield Saved(place, record, found, True, frame and self._clean(frame.image), crossings)

    def _counter(self) -> LineCounter | None:
        return self.video.line and LineCounter(self.video.line)

    def _clean(self, frame: Image.Image) -> Path | None:
        if not self.clean_frames:
            return None
        frame.save(path := self.clean_frames / f".{os.urandom(8).hex()}", "JPEG", quality=95)
        return path

    def _record(self, place: Place, found: Detections, **more: float) -> Record:
        return place.stamped(model=self.detector.name, **more, **found.to_dict())

    def _annotate(self, image: Image.Image, found: Detections) -> Image.Image:
        return annotate(image, found, labels=self.saving.labels, line_width=self.saving.line_width)

    def _image(self, place: Place) -> Saved:
        if self._is_done(place):
            return next(self._replay(place))
        detector, saving, image = self.detector, self.saving, None
        if saving.pictures or saving.crops:
            image = load_picture(place.source, max_megapixels=detector.max_megapixels).image
        # A JPEG is decoded anew, at a fraction, so that drawing does not change the answer.
        reused = (
            image if image and (detector.tile or not read_header(place.source).is_jpeg) else None
        )
        candidates = detector.candidates(reused or place.source)
        found, more = detector.select(candidates), {}
        if image and saving.crops:
            write_crops(place.folder, place.name, image, found, place.stamp)
        if image and saving.pictures:
            write_picture(place.picture, self._annotate(image, found), place.stamp)
        if saving.rank:
            more["doubt"] = expected_mistakes(detector.select(candidates, LEAST_SCORE))
        place.write_records([record := self._record(place, found, **more)])
        place.remove_stale()
        return Saved(place, record, found)

    def _counted(self, video: Video, frames: Iterable[FrameDetections]) -> Iterator[_Counted]:
        if not (counter := self._counter()):
            yield from map(_Counted, frames)
            return
        for found in frames:
            try:
                # As it is saved, so that counting again from the record gives the same.
                crossings = counter.update(replace(found, boxes=found.boxes.astype(float).round(3)))
            except FrcnnError as error:
                raise FrcnnError(f"{video.name}: {error}") from None
            totals = dict.fromkeys(counter.directions, 0)
            for (_, direction), count in counter.totals.items():
                totals[direction] += count
            yield _Counted(found, crossings, counter.line, totals)

    def _frame(self, place: Place, counted: _Counted) -> tuple[Frame, Saved]:
        found, image = replace(counted.found, image=None), counted.found.image
        assert image
        clean = self._clean(image)
        if self.saving.crops:
            write_crops(
                place.folder, frame_name(place.name, found.frame), image, found, place.stamp
            )
        if self.saving.pictures:
            self._annotate(image, found)
            if counted.line:
                draw_line(image, counted.line, counted.totals if self.saving.labels else None)
        saved = Saved(place, self._record(place, found), found, False, clean, counted.crossings)
        return Frame(found.frame, found.time, image), saved

    def _video(self, place: Place) -> Generator[Saved | str, None, None]:
        video = self.stream or VideoFile(place.source, self.video.stride, self.saving.pictures)
        # What a stream showed cannot be had again, so it goes straight under its name.
        writing = nullcontext if self.stream else replacing
        with ExitStack() as stack:
            record = stack.enter_context(writing(place.record))
            lines, write = stack.enter_context(record.open("w", 1 if self.stream else -1)), None
            if self.saving.pictures:
                facts, path = video.facts, stack.enter_context(writing(place.picture))
                tags = (place.stamp.comment, facts.primaries, facts.transfer)
                writer = video_writer(
                    path, facts.rate / video.stride, *tags, video.soundtrack, bool(self.stream)
                )
                write = stack.enter_context(writer)
            frames = stack.enter_context(closing(self.detector.in_video(video, self.video.track)))
            workers = 1 if video.is_live else self.detector.workers
            for frame, saved in ordered_map(
                partial(self._frame, place), self._counted(video, frames), workers
            ):
                print(json.dumps(saved.record), file=lines)
                if write:
                    write(frame)
                yield saved
            damage = video.damage and f"{video.damage}; the frames that could be read are saved"
            if damage:  # Before the record takes its name, so that it never looks whole.
                note = f"{place.stamp.comment}\n{damage}\n"
                write_file(place.damage_note, note.encode(errors="replace"))
        place.remove_stale()
        if damage:
            yield damage
