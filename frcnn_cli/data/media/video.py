"""Reading video a frame at a time, as a player shows it."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.media.containers import open_video
from frcnn_cli.data.media.decoding import DamagedVideoError, decode_frames, frame_rate
from frcnn_cli.data.media.levels import Levels, display_levels, levels_of, robust_range
from frcnn_cli.data.media.pixels import to_eight_bits
from frcnn_cli.data.media.sound import Soundtrack, TappedContainer, sound_layout

UNTAGGED = 2
"""FFmpeg's value for a colour property that a file does not state."""


class Frame(NamedTuple):
    number: int
    seconds: float
    image: Image.Image


class VideoFacts(NamedTuple):
    frames: int
    """About how many; containers need not say exactly."""
    rate: Fraction
    pixels: int
    comment: str
    primaries: int
    transfer: int
    sound: str | None
    """`mono`, `stereo`, or None."""


class Video(ABC):
    """A source of frames, to be read once."""

    name: str
    facts: VideoFacts
    stride: int
    soundtrack: Soundtrack | None = None
    """Where asked for, the sound that has been read along with the frames."""
    is_endless = False
    """It runs in real time, and states no length."""
    is_live = False
    """Frames that come too fast are dropped."""
    stopped = False
    dropped = 0
    """The frames of a live source that went by while the reader was busy."""
    damage: str | None = None
    """What was wrong, once `frames` has given all that it could."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Every `stride`th frame."""

    def stop(self) -> None:
        """End a stream's `frames` as if it had ended. It takes no lock, so a signal handler may."""
        self.stopped = True

    def close(self) -> None:  # noqa: B027
        """Let go of the source."""


class VideoFile(Video):
    def __init__(self, path: Path, stride: int = 1, sound: bool = False) -> None:
        self._path, self.name, self.facts, self.stride = path, str(path), read_facts(path), stride
        if sound and self.facts.sound:
            self.soundtrack = Soundtrack(self.facts.sound)

    def frames(self) -> Iterator[Frame]:
        try:
            yield from read_frames(self._path, self.stride, self.soundtrack)
        except DamagedVideoError as error:
            self.damage = str(error)


class Display:
    """Turns a stream's frames into pictures: upright, in 8-bit RGB, with square pixels.

    Deep frames get one range: that of the whole `file` or, with none, of the `first` frame.
    """

    def __init__(self, stream: Any, first: Any, file: Path | None = None) -> None:
        self._aspect, self._mirrored = _pixel_aspect(stream), _is_mirrored(first)
        self._levels = None
        if _is_deep(first):
            self._levels = _clip_levels(file) if file else levels_of(_deep_values(first))

    def __call__(self, frame: Any) -> Image.Image:
        pixels = to_eight_bits(_deep_values(frame), self._levels) if self._levels else _rgb(frame)
        image = Image.fromarray(pixels[::-1] if self._mirrored else pixels)
        if (width := max(1, round(image.width * self._aspect))) != image.width:
            image = image.resize((width, image.height))
        if frame.rotation:
            image = image.rotate(frame.rotation, expand=True)
        return image if image.mode == "RGB" else image.convert("RGB")


def _pixel_aspect(stream: Any) -> float:
    return float(stream.sample_aspect_ratio or 1)


def facts_of(container: Any, stream: Any) -> VideoFacts:
    rate, codec = frame_rate(stream), stream.codec_context
    return VideoFacts(
        stream.frames or round((container.duration or 0) / 1e6 * rate),
        rate,
        round(codec.width * max(1, _pixel_aspect(stream))) * codec.height,
        container.metadata.get("comment", ""),
        codec.color_primaries,
        codec.color_trc,
        sound_layout(container),
    )


def read_facts(path: Path) -> VideoFacts:
    with open_video(path) as (container, stream):
        return facts_of(container, stream)


def read_frames(
    path: Path, stride: int = 1, soundtrack: Soundtrack | None = None
) -> Iterator[Frame]:
    """Every `stride`th frame, timed from the start. The sound up to each joins `soundtrack`."""
    with open_video(path) as (container, stream):
        tapped, display = TappedContainer(container, container.demux(), soundtrack), None
        for number, (frame, seconds) in enumerate(decode_frames(path, tapped, stream)):
            if number % stride == 0:
                display = display or Display(stream, frame, path)
                yield Frame(number, seconds, display(frame))


def _rgb(frame: Any) -> NDArray[np.uint8]:
    # Players take untagged HD for BT.709, and FFmpeg alone for BT.601.
    untagged_hd = frame.colorspace == UNTAGGED and (frame.width >= 1280 or frame.height > 576)
    return frame.to_ndarray(format="rgb24", src_colorspace="ITU709" if untagged_hd else None)


def _is_mirrored(frame: Any) -> bool:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix))
    return a * d < b * c


def _is_grey(frame: Any) -> bool:
    return frame.format.name.startswith("gray")


def _is_deep(frame: Any) -> bool:
    """A sensor's counts. Colour video of 10 or 12 bits is graded for display already."""
    return frame.format.components[0].bits > (8 if _is_grey(frame) else 12)


def _deep_values(frame: Any) -> NDArray[Any]:
    return frame.to_ndarray(format="gray16le" if _is_grey(frame) else "rgb48le")


def _clip_levels(path: Path) -> Levels:
    """One range for all frames, so that nothing flickers. A few odd frames do not move it."""
    ranges = []
    with open_video(path) as (container, stream), suppress(DamagedVideoError):
        for frame, _ in decode_frames(path, container, stream):
            ranges.append(robust_range(_deep_values(frame)))
    # Blank frames say nothing, however many they are.
    ranges = [each for each in ranges if each.black < each.white] or ranges
    blacks, whites = np.sort(ranges, axis=0).T
    odd = len(ranges) // 20
    return display_levels(Levels(float(blacks[odd]), float(whites[-1 - odd])), np.dtype(np.uint16))
