"""A soundtrack as AAC, kept in step with the picture."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.media.sound import SAMPLE_RATE, Soundtrack

_SLACK = SAMPLE_RATE // 20
"""Sound that is this many samples early or late is put right."""
_FARTHEST_AHEAD = 30
"""A time this many seconds past the picture's is a jump of the sound's clock, and no gap."""


class SoundWriter:
    def __init__(self, container: Any, soundtrack: Soundtrack) -> None:
        self._container, self._soundtrack, self._written = container, soundtrack, 0
        self._stream = container.add_stream(
            "aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout=soundtrack.layout
        )

    def write_waiting(self, picture_seconds: float) -> None:
        while self._soundtrack.waiting:
            seconds, samples = self._soundtrack.waiting.popleft()
            if seconds is not None and abs(seconds - picture_seconds) < _FARTHEST_AHEAD:
                gap = round(seconds * SAMPLE_RATE) - self._written
                if gap < -_SLACK:
                    continue
                for left in range(gap if gap > _SLACK else 0, 0, -SAMPLE_RATE):
                    self._encode(np.zeros((len(samples), min(left, SAMPLE_RATE)), np.float32))
            self._encode(np.nan_to_num(samples))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())

    def _encode(self, samples: NDArray[np.float32]) -> None:
        import av

        frame = av.AudioFrame.from_ndarray(samples, "fltp", self._soundtrack.layout)
        frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        frame.pts, self._written = self._written, self._written + frame.samples
        self._container.mux(self._stream.encode(frame))
