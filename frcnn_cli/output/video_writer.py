"""Writing video a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from frcnn_cli.data.media.sound import Soundtrack
from frcnn_cli.data.media.video import UNTAGGED, Frame
from frcnn_cli.output.sound_writer import SoundWriter

_TICK = Fraction(1, 90_000)
_BT709, _LIMITED_RANGE = 1, 1
_IN_FRAGMENTS = {
    "movflags": "delay_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}


@contextmanager
def video_writer(
    path: Path,
    rate: Fraction,
    comment: str,
    primaries: int = UNTAGGED,
    transfer: int = UNTAGGED,
    soundtrack: Soundtrack | None = None,
    live: bool = False,
) -> Iterator[Callable[[Frame], None]]:
    """H.264 in MP4, with each frame at its own time.

    `primaries` and `transfer` are the original's, which decoding to RGB leaves as they were.
    A `live` file is written a second at a time: it plays wherever it ends, and has no index to
    hold in memory.
    """
    import av

    layout = _IN_FRAGMENTS if live else {}
    with path.open("wb", 0 if live else -1) as file, av.open(file, "w", "mp4", layout) as video:
        video.metadata["comment"] = comment
        tuning = {"tune": "zerolatency"} if live else {}
        stream: Any = video.add_stream("libx264", rate, {"preset": "veryfast", **tuning})
        sound = soundtrack and SoundWriter(video, soundtrack)
        codec = stream.codec_context
        codec.time_base, codec.colorspace, codec.color_range = _TICK, _BT709, _LIMITED_RANGE
        codec.color_primaries, codec.color_trc = (
            _BT709 if tag in (0, UNTAGGED) else tag for tag in (primaries, transfer)
        )
        last_tick = -1

        def write(frame: Frame) -> None:
            nonlocal last_tick
            if last_tick < 0:  # H.264 wants even sides.
                codec.width, codec.height = (side + side % 2 for side in frame.image.size)
            picture = av.VideoFrame.from_ndarray(np.asarray(frame.image)).reformat(
                codec.width, codec.height, "yuv420p", dst_colorspace="ITU709",
                dst_color_range=_LIMITED_RANGE,
            )  # fmt: skip
            picture.pts = last_tick = max(last_tick + 1, round(frame.seconds / _TICK))
            picture.time_base = _TICK
            try:
                video.mux(stream.encode(picture))
            except av.FFmpegError as error:
                size = f"{codec.width}x{codec.height}"
                raise OSError(f"H.264 at {size}: {error.strerror}") from None
            if sound:
                sound.write_waiting(frame.seconds)

        yield write
        if last_tick >= 0:
            video.mux(stream.encode())
            if sound:
                sound.write_waiting(float(last_tick * _TICK))
                sound.finish()
