"""Telling a stream from a file in what the user typed, and naming it without its secrets."""

import os
import re

STDIN = "-"
SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp", "srt")

_ADDRESS = re.compile(r"\s*([a-z][a-z0-9+.-]+):[/\\]+(.*)", re.IGNORECASE | re.DOTALL)
_BARE_LOGIN = re.compile(r"[^/\\:]{2,}:.*@.*", re.DOTALL)
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?")
_CAMERA = re.compile(r"(\d{1,2})|camera(?::(.+))?")
_DEVICE = re.compile(r"/dev/(?:video\d+|v4l/.+)")


def scheme_of(source: str) -> str | None:
    return found[1].lower() if (found := _ADDRESS.fullmatch(source)) else None


def is_address(source: str) -> bool:
    """Even one that is mistyped or of a kind that is not read, since it may hold a password."""
    return bool(scheme_of(source) or _BARE_LOGIN.fullmatch(source)) and not os.path.exists(source)


def camera_of(source: str) -> str | None:
    """The camera's number, name or device file. A file called `0` or `camera` comes first."""
    if _DEVICE.fullmatch(source):
        return source
    found = None if os.path.exists(source) else _CAMERA.fullmatch(source)
    return (found[1] or found[2] or "0") if found else None


def is_stream(source: object) -> bool:
    """Only text can be: a path object is always a file."""
    return isinstance(source, str) and (
        source == STDIN or bool(camera_of(source)) or is_address(source)
    )


def public_name(source: str) -> str:
    """Of an address, the scheme and host alone: passwords come in paths and queries too."""
    if source == STDIN:
        return "stdin"
    if not is_address(source):
        return f"camera:{camera}" if (camera := camera_of(source)) else source
    if not (found := _ADDRESS.fullmatch(source)):
        return "an address"
    authority, rest = re.match(r"([^/?#]*)(.*)", found[2], re.DOTALL).groups()  # type: ignore[union-attr]
    host = authority.rpartition("@")[2]
    # A later `@` may end a password that holds a slash, and then what came first is no host.
    return f"{found[1].lower()}://{host if _HOST.fullmatch(host) and '@' not in rest else '...'}"
