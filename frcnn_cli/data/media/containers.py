"""Which files are video, and opening them without letting them open anything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from frcnn_cli.data.media.images import SUFFIXES, read_header
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.errors import FrcnnError

VIDEO_SUFFIXES = frozenset({
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mj2", ".f4v", ".avi", ".divx", ".mkv",
    ".webm", ".mpg", ".mpeg", ".m1v", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".wmv",
    ".asf", ".wtv", ".flv", ".ogv", ".mxf", ".gxf", ".nut", ".dv", ".dav", ".rm", ".rmvb", ".ivf",
    ".y4m", ".obu", ".h261", ".h263", ".h264", ".264", ".h265", ".265", ".hevc", ".h266", ".vvc",
    ".vc1", ".mjpeg", ".mjpg", ".cine", ".ser",
})  # fmt: skip
_TYPESCRIPT = (".ts", ".mts")
# FFmpeg's demuxers of self-contained video. Its others follow playlists, or draw text as video.
DEMUXERS = (
    "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,wtv,flv,live_flv,swf,ogg,mxf,gxf,lxf,nut,nuv,nsv,"
    "dv,dhav,ifv,rm,ivf,yuv4mpegpipe,obu,av1,apv,h261,h263,h264,hevc,vvc,evc,vc1,m4v,dirac,dnxhd,"
    "avs2,avs3,cavsvideo,mjpeg,mpjpeg,smjpeg,jpeg_pipe,mxg,cine,ser,bink,smk,flic"
)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    """PyAV's container, and its main video stream."""
    import av

    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none"}
    try:
        with path.open("rb") as file, av.open(file, options=options) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise FrcnnError(f"{path}: it has no video stream that can be read")
            yield container, stream
    except av.FFmpegError as error:
        raise FrcnnError(f"{path}: damaged, or not a video ({error.strerror})") from None
    except OSError as error:
        raise FrcnnError(f"{path}: {error.strerror}") from None


def is_named_as_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in _TYPESCRIPT and (start := file_start(path)):
        return b"\0" in start
    return suffix in VIDEO_SUFFIXES


def is_video(path: Path) -> bool:
    """By its suffix or, where that says nothing, by its content."""
    if (suffix := path.suffix.lower()) in SUFFIXES or suffix in VIDEO_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    try:
        read_header(path)
    except FrcnnError:
        try:
            with open_video(path):
                return True
        except FrcnnError:
            pass
    return False
