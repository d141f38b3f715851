"""Clips with known crossings, and a stand-in model that finds their coloured squares."""

from dataclasses import replace

import numpy as np

from frcnn_cli.data.media.images import load_picture
from frcnn_cli.detections import Detections
from frcnn_cli.inference.backends.base import Backend
from frcnn_cli.models.io.info import read_weights_info
from frcnn_cli.models.io.zoo import locate

CLASSES = ("car", "boat", "person")
WIDTH, HEIGHT, SIDE, FRAMES = 360, 240, 30, 100
LINE = (0, 120, 300, 120)
CROSSINGS = {("car", "down"): 3, ("car", "up"): 1, ("person", "up"): 1}
LANES = 6


def squares(frame, rng):
    """Each lane's centre height and class, or None while it is hidden."""
    jitter = rng.integers(-3, 4)
    yield 15 + 2.1 * frame, "boat" if frame % 4 == 0 else "car"  # Its class flickers.
    yield min(60 + 3 * frame, 120 + jitter + 3 * max(0, frame - 75)), "car"  # It waits on the line.
    yield None if 44 <= frame < 57 else (225 - 2.1 * frame, "person")  # It crosses unseen.
    yield 190 - 2.8 * abs(frame - 50), "car"  # There and back.
    yield min(40 + 3 * frame, 120 + jitter - 3 * max(0, frame - 60)), "car"  # It turns back.
    yield 15 + 2.1 * frame, "car"  # Past the line's end.


def scene():
    rng = np.random.default_rng(0)
    for frame in range(FRAMES):
        pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        for lane, square in enumerate(squares(frame, rng)):
            if square:
                top, left = round(square[0]) - SIDE // 2, lane * 60 + 15
                pixels[max(0, top) : top + SIDE, left : left + SIDE, CLASSES.index(square[1])] = 255
        yield pixels


class SquareFinder(Backend):
    """It takes every car for a boat too, as a real model may."""

    description = "a stand-in"

    def __init__(self, *_, **__):
        self.info = replace(read_weights_info(locate(None).weights), classes=CLASSES)

    def run(self, images, proposals=None):
        raise NotImplementedError

    def detect(self, source, *_):
        pixels, rows = np.asarray(load_picture(source).image) > 128, []
        for x in range(30, pixels.shape[1], 60):
            if len(ys := np.flatnonzero(pixels[:, x].any(axis=1))):
                box, kind = [x - 15, ys[0], x + 15, ys[-1] + 1], pixels[ys, x].sum(axis=0).argmax()
                rows += [(*box, 0.9, kind), *([(*np.add(box, 0.5), 0.6, 1)] * int(kind == 0))]
        table = np.array(sorted(rows, key=lambda row: -row[4]), np.float32).reshape(-1, 6)
        size = pixels.shape[1::-1]
        return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), CLASSES, *size)
