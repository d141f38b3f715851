"""What a detector found in one frame of a video."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.detections import Detections
from frcnn_cli.errors import UsageError

TRACK_IDS = "track_ids"
"""In `Detections.extras`: `[K]` whole numbers from 1, each one object's from frame to frame."""


@dataclass(frozen=True, eq=False, repr=False)
class FrameDetections(Detections):
    frame: int = 0
    """Its number in the video, from 0."""
    time: float = 0.0
    """Seconds from the start."""
    image: Image.Image | None = None
    """The frame itself, upright."""

    @property
    def track_ids(self) -> NDArray[np.int64]:
        if TRACK_IDS not in self.extras:
            raise UsageError("These detections have no tracks. Ask with stream(..., track=True).")
        return self.extras[TRACK_IDS]

    @staticmethod
    def from_dict(record: dict[str, Any], classes: tuple[str, ...]) -> "FrameDetections":
        found, rows = Detections.from_dict(record, classes), record["detections"]
        if all("track_id" in each for each in rows):
            found.extras[TRACK_IDS] = np.array([each["track_id"] for each in rows], dtype=np.int64)
        return FrameDetections(**vars(found), frame=record["frame"], time=record["time"])

    def to_dict(self) -> dict[str, Any]:
        record = {"frame": self.frame, "time": self.time, **super().to_dict()}
        if TRACK_IDS in self.extras:
            for each, track_id in zip(record["detections"], self.track_ids.tolist(), strict=True):
                each["track_id"] = track_id
        return record
