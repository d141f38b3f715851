"""Decoding a video stream to its end, past any damage, and then naming the damage."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from frcnn_cli.errors import FrcnnError

# The others' lengths are FFmpeg's estimates.
_STATE_THEIR_LENGTH = ("mov", "matroska", "flv", "asf", "mxf")


class DamagedVideoError(FrcnnError):
    """Raised after the last frame that could be decoded."""


def frame_rate(stream: Any) -> Fraction:
    # A raw stream has no length, and its "average" is FFmpeg's default.
    average = stream.average_rate if stream.container.duration else None
    rate = average or stream.guessed_rate
    return Fraction(rate.numerator, rate.denominator) if rate else Fraction(25)


def decode_frames(path: Path | str, container: Any, stream: Any) -> Iterator[tuple[Any, float]]:
    """Each of PyAV's frames with its seconds from the start, which always rise."""
    import av

    packets, step = _Packets(container, stream), 1 / float(frame_rate(stream))
    is_avi = container.format.name == "avi"  # It stores no presentation times.
    start = None if is_avi else (container.start_time or 0) / 1e6
    seconds = None
    for packet in packets:
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            packets.damaged = True
            continue
        for frame in frames:
            packets.damaged |= frame.is_corrupt
            tick, stated = frame.dts if is_avi else frame.pts, 0.0
            if tick is not None:
                time = tick * float(stream.time_base)
                start = time if start is None else start
                stated = max(0.0, time - start)
            seconds = stated if seconds is None or stated > seconds else seconds + step
            yield frame, seconds

    if seconds is None:
        raise FrcnnError(f"{path}: it has no frame that can be read")
    length = _stated_seconds(container, stream)
    if length - packets.reached > 0.1 + 2 * step:
        raise DamagedVideoError(
            f"{path}: the video is cut short, at {packets.reached:.1f} of {length:.1f} seconds"
        )
    if packets.damaged:
        raise DamagedVideoError(f"{path}: the video is damaged, so frames are missing or spoilt")


class _Packets:
    """One stream's packets, and what reading them showed of the whole file."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
        self.damaged = False
        self.reached = 0.0
        """The latest time in any stream, since the sound may outlast the picture."""

    def __iter__(self) -> Iterator[Any]:
        import av

        packets = self._container.demux()
        while (packet := self._read(packets)) is not None:
            if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
                end = (tick + (packet.duration or 0)) * float(packet.time_base)
                self.reached = max(self.reached, end)
            if packet.size and packet.stream_index == self._stream.index:
                self.damaged |= packet.is_corrupt
                yield packet
        yield av.Packet()  # An empty one flushes the decoder.

    def _read(self, packets: Iterator[Any]) -> Any:
        import av

        try:
            with _logged_errors() as errors:
                packet = next(packets, None)
        except av.FFmpegError:
            self.damaged = True
            return None
        self.damaged |= any(name == self._container.format.name for _, name, _ in errors)
        return packet


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """A demuxer that skips over a hole says so in FFmpeg's log alone."""
    from av import logging

    level = logging.get_level()
    logging.set_skip_repeated(False)
    logging.set_level(logging.ERROR)
    try:
        with logging.Capture() as errors:
            yield errors
    finally:
        logging.set_level(level)


def _stated_seconds(container: Any, stream: Any) -> float:
    kind = container.format.name.partition(",")[0]
    if kind == "avi":  # FFmpeg scales its duration to what is left of the file.
        return stream.frames * float(stream.time_base)
    return (container.duration or 0) / 1e6 if kind in _STATE_THEIR_LENGTH else 0
