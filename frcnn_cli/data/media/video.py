"""Reading and writing video, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from frcnn_cli.errors import FrcnnError

# Named, because playlist formats would open other files and addresses.
_CONTAINERS = {
    ".mp4": "mov", ".m4v": "mov", ".mov": "mov", ".avi": "avi", ".mkv": "matroska",
    ".webm": "matroska", ".mpg": "mpeg", ".mpeg": "mpeg", ".mts": "mpegts", ".wmv": "asf",
}  # fmt: skip
VIDEO_SUFFIXES = frozenset(_CONTAINERS)
_TICK = Fraction(1, 90_000)


class Frame(NamedTuple):
    number: int
    seconds: float
    image: Image.Image


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    options = {"format_whitelist": ",".join(set(_CONTAINERS.values()))}
    try:
        with (
            path.open("rb") as file,
            av.open(file, options=options) as video,
        ):
            if not video.streams.video:
                raise FrcnnError(f"{path}: it has no video stream")
            yield video
    except (av.FFmpegError, OSError) as error:
        raise FrcnnError(f"{path}: {error.strerror}") from None


class VideoFacts(NamedTuple):
    frames: int
    """About how many; containers need not say exactly."""
    rate: Fraction
    pixels: int
    comment: str


def read_facts(path: Path) -> VideoFacts:
    with _opened(path) as video:
        stream = video.streams.video[0]
        rate = stream.average_rate or stream.guessed_rate or Fraction(25)
        frames = stream.frames or round((video.duration or 0) / 1e6 * rate)
        return VideoFacts(
            frames, rate, stream.width * stream.height, video.metadata.get("comment", "")
        )


def read_frames(path: Path, rate: Fraction) -> Iterator[Frame]:
    """Upright, as a player shows them."""
    with _opened(path) as video:
        for number, frame in enumerate(video.decode(video=0)):
            image = Image.fromarray(frame.to_ndarray(format="rgb24"))
            if frame.rotation:
                image = image.rotate(frame.rotation, expand=True)
            yield Frame(number, float(number / rate) if frame.time is None else frame.time, image)


@contextmanager
def video_writer(path: Path, rate: Fraction, comment: str) -> Iterator[Callable[[Frame], None]]:
    """H.264 in MP4, with each frame at its own time."""
    import av

    with path.open("wb") as file, av.open(file, "w", format="mp4") as video:
        video.metadata["comment"] = comment
        stream: Any = video.add_stream("libx264", rate, {"preset": "veryfast"})
        stream.codec_context.time_base = _TICK
        last_tick = -1

        def write(frame: Frame) -> None:
            nonlocal last_tick
            if last_tick < 0:  # H.264 wants even sides.
                stream.width, stream.height = (side + side % 2 for side in frame.image.size)
            picture = av.VideoFrame.from_ndarray(np.asarray(frame.image))
            picture.pts = last_tick = max(last_tick + 1, round(frame.seconds / _TICK))
            picture.time_base = _TICK
            video.mux(stream.encode(picture))

        yield write
        video.mux(stream.encode())
