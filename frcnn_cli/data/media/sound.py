"""A video's sound, taken from its packets as they go by on their way to the picture's decoder."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 48_000


class Soundtrack:
    """Stretches of sound that wait for the writer: their seconds, if known, and samples."""

    def __init__(self, layout: str, most_waiting: int | None = None) -> None:
        self.layout = layout
        self.waiting: deque[tuple[float | None, NDArray[np.float32]]] = deque(maxlen=most_waiting)


def sound_layout(container: Any) -> str | None:
    """`mono` or `stereo`, to which more channels are mixed down; None with no sound to decode."""
    audio = container.streams.best("audio")
    if audio is None or audio.codec_context is None:
        return None
    return "mono" if audio.codec_context.channels == 1 else "stereo"


class TappedContainer:
    """PyAV's `container`, which gives `packets` and adds their sound to `soundtrack`, if any.

    The sound is timed from `offset`.
    """

    def __init__(
        self,
        container: Any,
        packets: Iterable[Any],
        soundtrack: Soundtrack | None,
        offset: float = 0,
    ) -> None:
        self._container, self._packets, self._soundtrack = container, packets, soundtrack
        self._shift = offset - (container.start_time or 0) / 1e6
        self._resampler: Any = None
        self._form: tuple[str, str, int] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._container, name)

    def demux(self) -> Iterator[Any]:
        import av

        soundtrack, audio = self._soundtrack, self._container.streams.best("audio")
        for packet in self._packets:
            if soundtrack and packet.stream is audio and audio.codec_context:
                with suppress(av.FFmpegError):  # The writer fills the hole with silence.
                    for frame in packet.decode():
                        self._add(frame, soundtrack)
            yield packet

    def _add(self, frame: Any, soundtrack: Soundtrack) -> None:
        import av

        if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._form:
            self._form = form  # A broadcast may change it on the way.
            self._resampler = av.AudioResampler("fltp", soundtrack.layout, SAMPLE_RATE)
        seconds = None if frame.time is None else frame.time + self._shift
        for each in self._resampler.resample(frame):
            soundtrack.waiting.append((seconds, each.to_ndarray()))
            seconds = None
