"""Counting the tracks that cross a line, by class and direction."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from frcnn_cli.arguments import Numbers, parse_numbers
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.frames import FrameDetections

Line = tuple[float, float, float, float]

CLEARANCE = 0.15
"""How far past the line a box's centre must get, as a share of the box, so jitter never counts."""
FORGET_SECONDS = 60.0
_LEAST_CLEARANCE = 2.0
_FARTHEST = 1e6


class Crossing(NamedTuple):
    frame: int
    """The first in which the object was seen on the far side."""
    time: float
    track_id: int
    label: str
    direction: str


def parse_line(line: Numbers) -> Line:
    try:
        x1, y1, x2, y2 = parse_numbers("--line", line, -_FARTHEST, _FARTHEST)
    except (UsageError, ValueError):
        raise UsageError(
            "--line takes X1,Y1,X2,Y2: in pixels, or as fractions of the frame."
        ) from None
    if (x1, y1) == (x2, y2):
        raise UsageError("--line needs two different ends.")
    return x1, y1, x2, y2


@dataclass
class _Path:
    side: bool
    """The side that the track last got clear on, or began on."""
    along: float
    across: float
    time: float
    passage: tuple[int, float] | None = None
    """The frame and time at which it last went over the line, if that was between the ends."""


class LineCounter:
    """Counts the objects whose centres cross `line`, between its ends, in one video.

    `line` is `(x1, y1, x2, y2)` in pixels or, if all four lie from 0 to 1, in fractions of the
    frame. A line that is more level than upright is crossed `down` or `up`, any other `right` or
    `left`.
    """

    def __init__(self, line: Numbers) -> None:
        self._given = parse_line(line)
        self.line = self._given
        """In pixels, once it has seen a frame."""
        self.directions = ("down", "up")
        self.totals: Counter[tuple[str, str]] = Counter()
        """By label and direction."""
        self._size: tuple[int, int] | None = None
        self._paths: dict[int, _Path] = {}

    def _fit(self, width: int, height: int) -> None:
        x1, y1, x2, y2 = self._given
        if all(0 <= value <= 1 for value in self._given):
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
        if max(x1, x2) <= 0 or max(y1, y2) <= 0 or min(x1, x2) >= width or min(y1, y2) >= height:
            raise FrcnnError(f"The line lies outside the frame, which is {width}x{height}.")
        is_level = abs(x2 - x1) >= abs(y2 - y1)
        self.directions = ("down", "up") if is_level else ("right", "left")
        # In this order of the ends, the first direction leads to the positive side.
        in_order = x1 < x2 if is_level else y1 > y2
        self.line = (x1, y1, x2, y2) if in_order else (x2, y2, x1, y1)
        self._size, self._paths = (width, height), {}

    def update(self, found: FrameDetections) -> list[Crossing]:
        """The crossings that this frame settles. Give it every frame, in order."""
        if self._size != (found.width, found.height):
            self._fit(found.width, found.height)
        x1, y1, x2, y2 = self.line
        length = math.hypot(x2 - x1, y2 - y1)
        cos, sin, crossings = (x2 - x1) / length, (y2 - y1) / length, []
        for each, track_id in zip(found, found.track_ids.tolist(), strict=True):
            left, top, right, bottom = each.box
            x, y = (left + right) / 2 - x1, (top + bottom) / 2 - y1
            along, across = x * cos + y * sin, y * cos - x * sin
            side = across >= 0
            path = self._paths.setdefault(track_id, _Path(side, along, across, found.time))
            if side != (path.across >= 0):
                met = path.along + (along - path.along) * path.across / (path.across - across)
                path.passage = (found.frame, found.time) if 0 <= met <= length else None
            path.along, path.across, path.time = along, across, found.time
            depth = abs(sin) * (right - left) + abs(cos) * (bottom - top)
            if side != path.side and abs(across) >= max(_LEAST_CLEARANCE, CLEARANCE * depth):
                path.side = side
                if path.passage:
                    direction = self.directions[not side]
                    crossings.append(Crossing(*path.passage, track_id, each.label, direction))
        self.totals.update((each.label, each.direction) for each in crossings)
        oldest = found.time - FORGET_SECONDS
        self._paths = {key: path for key, path in self._paths.items() if path.time >= oldest}
        return crossings
