"""From whatever a caller has, to a `Video`: a file, a stream, or images that stand for frames."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from numbers import Integral
from pathlib import Path

from frcnn_cli.data.media.addresses import is_stream
from frcnn_cli.data.media.images import ImageSource, load_picture
from frcnn_cli.data.media.video import UNTAGGED, Frame, Video, VideoFacts, VideoFile
from frcnn_cli.errors import UsageError

VideoSource = str | os.PathLike[str] | int
"""A number is a camera's."""

IMAGES_A_SECOND = 25


class ImageSequence(Video):
    name = "The images"
    facts = VideoFacts(0, Fraction(IMAGES_A_SECOND), 0, "", UNTAGGED, UNTAGGED, None)

    def __init__(self, images: Iterable[ImageSource], stride: int) -> None:
        self._images, self.stride = images, stride

    def frames(self) -> Iterator[Frame]:
        for number, image in islice(enumerate(self._images), 0, None, self.stride):
            yield Frame(number, number / IMAGES_A_SECOND, load_picture(image).image)


def is_video_source(source: object) -> bool:
    return isinstance(source, str | os.PathLike | int)


def open_frames(
    source: VideoSource | Iterable[ImageSource],
    stride: int = 1,
    sound: bool = False,
    live: bool | None = None,
    reconnect: float | None = None,
) -> Video:
    if not isinstance(stride, Integral) or stride < 1:
        raise UsageError("--stride takes a whole number from 1 up.")
    source = f"camera:{source}" if isinstance(source, int) else source
    if isinstance(source, str) and is_stream(source):
        from frcnn_cli.data.media.streams import RECONNECT_SECONDS, Stream

        patience = RECONNECT_SECONDS if reconnect is None else reconnect
        return Stream(source, stride, sound, live, patience)
    if isinstance(source, str | os.PathLike):
        return VideoFile(Path(source).expanduser(), stride, sound)
    return ImageSequence(source, stride)
