"""Reading video a frame at a time, as a player shows it."""

import struct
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
from frcnn_cli.data.media.levels import Levels, display_levels, robust_range
from frcnn_cli.data.media.pixels import to_eight_bits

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


def _shown_width(stream: Any, width: int) -> int:
    return max(1, round(width * float(stream.sample_aspect_ratio or 1)))


def read_facts(path: Path) -> VideoFacts:
    with open_video(path) as (container, stream):
        rate, codec = frame_rate(stream), stream.codec_context
        return VideoFacts(
            stream.frames or round((container.duration or 0) / 1e6 * rate),
            rate,
            max(codec.width, _shown_width(stream, codec.width)) * codec.height,
            container.metadata.get("comment", ""),
            codec.color_primaries,
            codec.color_trc,
        )


def read_frames(path: Path) -> Iterator[Frame]:
    """Upright, with square pixels, and timed from the start."""
    with open_video(path) as (container, stream):
        levels, mirrored = None, False
        for number, (frame, seconds) in enumerate(decode_frames(path, container, stream)):
            if not number:
                levels = _clip_levels(path) if _is_deep(frame) else None
                mirrored = _is_mirrored(frame)
            pixels = to_eight_bits(_deep_values(frame), levels) if levels else _rgb(frame)
            image = Image.fromarray(pixels[::-1] if mirrored else pixels)
            if (width := _shown_width(stream, image.width)) != image.width:
                image = image.resize((width, image.height))
            if frame.rotation:
                image = image.rotate(frame.rotation, expand=True)
            yield Frame(number, seconds, image if image.mode == "RGB" else image.convert("RGB"))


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
