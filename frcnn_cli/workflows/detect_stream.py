"""What `detect` does only for a camera, an address or standard input."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from frcnn_cli.console import notice
from frcnn_cli.data.media import addresses
from frcnn_cli.data.media.sequences import open_frames
from frcnn_cli.data.media.video import Video
from frcnn_cli.output.result_folder import Place, ResultFolder
from frcnn_cli.workflows.detect_options import VideoOptions


@contextmanager
def open_stream(source: str, options: VideoOptions, sound: bool) -> Iterator[Video]:
    """Ctrl-C ends it between two frames, with every file whole.

    That is how an endless source is meant to end. A recording counts as interrupted.
    """
    with ExitStack() as stack:
        stream = open_frames(source, options.stride, sound, options.live, options.reconnect)
        stack.enter_context(closing(stream))
        if threading.current_thread() is threading.main_thread():

            def stop(number: int, _: object) -> None:
                stream.stop()
                signal.signal(number, signal.default_int_handler)  # A second one does not wait.

            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, stop))
        if stream.is_endless:
            notice(f"Watching {stream.name}; Ctrl-C ends it")
        yield stream
        if stream.stopped and not stream.is_endless:
            raise KeyboardInterrupt


def stream_place(folder: ResultFolder, source: str) -> list[tuple[int, Place | str]]:
    stem = (
        "stdin"
        if source == addresses.STDIN
        else "camera"
        if addresses.camera_of(source)
        else "stream"
    )
    return [(0, folder.place_for_stream(stem, addresses.public_name(source)))]
