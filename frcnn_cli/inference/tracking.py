"""Steady ids and classes for the objects of a video, by trackforge's ByteTrack."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from frcnn_cli.frames import TRACK_IDS, FrameDetections
from frcnn_cli.geometry import box_sides, to_xywh

WEAKEST_SCORE = 0.1
"""From here up, a detection below the user's threshold still keeps its track going."""
MEMORY_SECONDS = 1.5
"""How long an object may be hidden and keep its id."""
LEAST_IOU = 0.02
"""Low, since a new track knows no speed yet. The best overlaps are paired first."""
FAST = 0.3
"""In frames' breadths a second. A box smaller than such a step is grown for matching, as in C-BIoU,
so that it still meets its past. Growing large ones too would swap neighbours."""
_MOST_GROWTH = 3
_LEAST_HALF_LIFE = 10
LOOKAHEAD = 5
"""The frames that a recording's results wait for, since a sliver at the edge is often misnamed."""
_LEAST_MEMORY_STEPS = 2
_SHORTEST_STEP = 1 / 120
_STRONG, _WEAK = 1.0, 0.25


@dataclass
class _Votes:
    """A track's sum of scores under each class. Old ones fade, in case it has changed hands."""

    sums: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    last_step: int = 0

    def add(self, class_id: int, score: float, fading: float) -> None:
        for key in self.sums:
            self.sums[key] *= fading
        self.sums[class_id] += score

    @property
    def winner(self) -> int:
        return max(self.sums, key=self.sums.__getitem__)


class Tracker:
    """Follows boxes by their motion alone, so that a class that flickers breaks no track.

    `interval` is the usual time between the frames that it is given, in seconds.
    """

    def __init__(self, interval: float) -> None:
        from trackforge import BYTETRACK

        self._interval = max(interval, _SHORTEST_STEP)
        self._memory = max(_LEAST_MEMORY_STEPS, round(MEMORY_SECONDS / self._interval))
        self._fading = 0.5 ** (1 / max(_LEAST_HALF_LIFE, self._memory))
        between = (_STRONG + _WEAK) / 2
        self._tracks = BYTETRACK(between, self._memory, 1 - LEAST_IOU, between)
        self._votes: dict[int, _Votes] = {}
        self._step, self._time = 0, 0.0

    def follow(
        self, frames: Iterable[FrameDetections], score: float, lookahead: int = LOOKAHEAD
    ) -> Iterator[FrameDetections]:
        """In each frame, the detections that reach `score`, with their track's id and class.

        A track's class is the one with the highest sum of scores, `lookahead` frames later.
        """
        waiting: deque[tuple[FrameDetections, list[_Votes]]] = deque()

        def release() -> FrameDetections:
            found, votes = waiting.popleft()
            return replace(found, class_ids=np.array([each.winner for each in votes], np.int64))

        for found in frames:
            tracked = self._update(found, score)
            waiting.append((tracked, [self._votes[each] for each in tracked.track_ids.tolist()]))
            if len(waiting) > lookahead:
                yield release()
        while waiting:
            yield release()

    def _update(self, found: FrameDetections, score: float) -> FrameDetections:
        self._advance_to(found.time)
        is_strong = found.scores >= score
        sides = box_sides(found.boxes)
        step = FAST * self._interval * math.sqrt(found.width * found.height)
        margins = (np.clip(step, sides, _MOST_GROWTH * sides).clip(min=1) - sides) / 2
        boxes = to_xywh(found.boxes + np.hstack([-margins, margins])).tolist()
        strengths = np.where(is_strong, _STRONG, _WEAK).tolist()
        matches = self._tracks.update([(*each, 0) for each in zip(boxes, strengths, strict=True)])
        ids, class_ids = np.zeros(len(found), np.int64), found.class_ids.tolist()
        for track_id, *_, row in matches:
            if row is not None:
                votes = self._votes.setdefault(track_id, _Votes())
                votes.add(class_ids[row], float(found.scores[row]), self._fading)
                ids[row], votes.last_step = track_id, self._step
        tracked = replace(found, extras=found.extras | {TRACK_IDS: ids})
        return cast(FrameDetections, tracked[is_strong])

    def _advance_to(self, time: float) -> None:
        """The motion model moves in even steps, so frames that were dropped count as empty."""
        steps = max(1, round((time - self._time) / self._interval))
        for _ in range(min(steps - 1, self._memory + 2)):
            self._tracks.update([])
        self._step, self._time = self._step + steps, time
        oldest = self._step - self._memory - 2
        self._votes = {key: each for key, each in self._votes.items() if each.last_step >= oldest}
