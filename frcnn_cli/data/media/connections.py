"""Opening a camera, an address that the user typed, or standard input, with FFmpeg."""

import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from frcnn_cli.data.media import addresses
from frcnn_cli.data.media.containers import DEMUXERS
from frcnn_cli.errors import FrcnnError, UsageError

TIMEOUT_SECONDS = 10
# Never `file`, nor any other way for a server's playlist to reach this machine's own data.
_PROTOCOLS = "http,https,httpproxy,tcp,tls,udp,rtp,srtp,rtmp,rtmps,srt,crypto"
_OVER_TLS = ("https", "rtsps", "rtmps")
_QUICK_START = {"analyzeduration": "1000000"}
_CAMERA_FORMATS = {"darwin": "avfoundation", "win32": "dshow"}


class Connection(NamedTuple):
    container: Any
    stream: Any
    packets: Iterator[Any]
    is_endless: bool
    """It goes on whether or not anyone keeps up. Otherwise it is a recording, which waits."""


@contextmanager
def connect(source: str) -> Iterator[Connection]:
    """No error from here holds the address, which FFmpeg's own errors and log lines repeat."""
    import av

    name = addresses.public_name(source)
    with ExitStack() as stack:
        try:
            with av.logging.Capture():
                container = stack.enter_context(_open(source, stack))
        except (av.FFmpegError, OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "the address is not valid"
            container = None
        if container is None:  # Raised here, it keeps no link to the error that has the address.
            is_tls = addresses.scheme_of(source) in _OVER_TLS
            hint = "; for a certificate of its own, set SSL_CERT_FILE" * is_tls
            raise FrcnnError(f"{name}: cannot be opened as video ({cause}){hint}")
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise FrcnnError(f"{name}: it has no video stream that can be read")
        packets = container.demux()
        if source == addresses.STDIN:
            is_endless, packets = (
                (False, packets) if container.size else _judge_pace(packets, stream)
            )
        else:
            has_length = bool(container.size) and container.format.name != "hls"
            is_endless = bool(addresses.camera_of(source)) or not (container.duration or has_length)
        try:
            yield Connection(container, stream, packets, is_endless)
        except av.FFmpegError as error:
            raise FrcnnError(f"{name}: {error.strerror}") from None


def _open(source: str, stack: ExitStack) -> Any:
    import av

    if source == addresses.STDIN:
        options = {"format_whitelist": f"{DEMUXERS},png_pipe", "protocol_whitelist": "none"}
        return av.open(_standard_input(stack), "r", options=options | _QUICK_START)
    if camera := addresses.camera_of(source):
        device, kind, options = camera_device(camera)
        return av.open(device, "r", kind, options, timeout=TIMEOUT_SECONDS)
    if (scheme := addresses.scheme_of(source)) not in addresses.SCHEMES or "://" not in source:
        raise UsageError(f"An address starts with {'://, '.join(addresses.SCHEMES)}://.")
    import certifi

    options = _QUICK_START | {
        "format_whitelist": f"{DEMUXERS},rtsp,rtp,hls,aac",
        "protocol_whitelist": _PROTOCOLS,
        "rtsp_flags": "prefer_tcp",
        "tls_verify": "1",
        "ca_file": os.environ.get("SSL_CERT_FILE") or certifi.where(),
    }
    address = f"{scheme}:{source.strip().partition(':')[2]}"
    return av.open(address, "r", options=options, timeout=TIMEOUT_SECONDS)


def camera_device(camera: str) -> tuple[str, str, dict[str, str]]:
    """FFmpeg's name, format and options for a camera on this system."""
    kind = _CAMERA_FORMATS.get(sys.platform, "v4l2")
    if kind == "avfoundation":  # Its default rate, 29.97, is one that most cameras refuse.
        return f"{camera}:none", kind, {"framerate": "30"}
    if kind == "v4l2":
        return f"/dev/video{camera}" if camera.isdigit() else camera, kind, {}
    if camera.isdigit():
        raise UsageError('On Windows, give the camera\'s name, as in "camera:Integrated Camera".')
    return f"video={camera}", kind, {}


class _Pipe:
    """A pipe whose `start` has been read already."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = start, rest

    def read(self, size: int) -> bytes:
        start, self._start = self._start[:size], self._start[size:]
        return start or self._rest.read(size)


def _standard_input(stack: ExitStack) -> Any:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("`-` reads video from standard input, and nothing is piped in.")
    # Unbuffered, since a thread that waits in a buffered read stops Python from exiting.
    file = stack.enter_context(open(sys.stdin.fileno(), "rb", buffering=0, closefd=False))  # noqa: SIM115
    if file.seekable():
        return file
    start = b""
    while len(start) < 256 and (more := file.read(256)):
        start += more
    if start[4:8] != b"ftyp" or b"moov" in start:
        return _Pipe(start, file)
    # An MP4 whose index comes last cannot be played until all of it is here.
    whole = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    whole.write(start)
    shutil.copyfileobj(file, whole)
    whole.seek(0)
    return whole


_SETTLING, _WATCHING, _FAST, _FAR_AHEAD, _MOST_HELD = 0.5, 1.0, 1.5, 30.0, 256 * 2**20


def _judge_pace(packets: Iterator[Any], stream: Any) -> tuple[bool, Iterator[Any]]:
    """Whether a pipe delivers in real time, once its backlog is read; and all its packets still."""
    import av

    from frcnn_cli.data.media.decoding import frame_rate

    held: deque[Any] = deque()
    started, step = time.monotonic(), 1 / float(frame_rate(stream))
    size, seconds, mark, is_endless = 0, 0.0, None, False
    try:
        for packet in packets:
            held.append(packet)
            size, now = size + packet.size, time.monotonic()
            seconds += step * (packet.stream is stream)
            if size > _MOST_HELD or seconds > _FAR_AHEAD:
                break
            if mark is None and now - started > _SETTLING:
                mark = now, seconds
            elif mark and now - mark[0] > _WATCHING:
                is_endless = seconds - mark[1] < _FAST * (now - mark[0])
                break
    except av.FFmpegError as error:
        packets = _failing(error)
    return is_endless, chain((held.popleft() for _ in range(len(held))), packets)


def _failing(error: Exception) -> Iterator[Any]:
    """Passes an error on to the decoder, which names the damage."""
    yield from ()
    raise error
