"""The rows of `benchmarks.everyday` for masks, ranking, streams, tracking and counting.

Each job is timed as a whole `frcnn detect` process, and as a call of `detect` in a warm one. The
parts that supervision has too are timed alone, on the same boxes, if it and `trackers` are there.
"""

import contextlib
import http.server
import io
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from frcnn_cli import FrameDetections, LineCounter, detect, draw
from frcnn_cli.data.media.sound import SAMPLE_RATE, Soundtrack
from frcnn_cli.data.media.video import Frame
from frcnn_cli.detections import MASKS
from frcnn_cli.inference.tracking import Tracker
from frcnn_cli.output.video_writer import video_writer

PHOTOS, FRAMES, RATE = 50, 75, 25
PLAIN = {"images": False}
JOBS = {
    "photos": ("photos", PLAIN),
    "masks": ("photos", PLAIN | {"masks": True}),
    "cut-outs": ("photos", {"masks": True, "crops": True}),
    "labelme": ("photos", PLAIN | {"masks": True, "format": "labelme"}),
    "rank": ("photos", PLAIN | {"rank": True}),
    "iou": ("photos", PLAIN | {"iou": 0.3}),
    "size": ("photos", PLAIN | {"size": 256}),
    "clip": ("clip.mp4", {}),
    "track": ("clip.mp4", {"track": True}),
    "line": ("clip.mp4", {"line": "0.5,0,0.5,1"}),
    "stride": ("clip.mp4", {"stride": 5}),
    "sound": ("sound.mp4", {}),
    "stdin": ("-", {}),
    "address": ("{server}/clip.mp4", {}),
}
PARTS = ("tracking", "counting", "drawing", "drawing-masks")


def save_clip(path, photos, sound):
    """Each photo drifts by for a second."""
    soundtrack = Soundtrack("stereo") if sound else None
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (2, SAMPLE_RATE // RATE)).astype("f")
    with video_writer(path, Fraction(RATE), "", soundtrack=soundtrack) as write:
        for number in range(FRAMES):
            scene, left = Image.open(photos[number // RATE]).resize((870, 432)), 4 * (number % RATE)
            if soundtrack:
                soundtrack.waiting.append((None, noise))
            write(Frame(number, number / RATE, scene.crop((left, 0, left + 768, 432))))


def as_options(keywords):
    for name, value in keywords.items():
        yield f"--no-{name}" if value is False else f"--{name}"
        yield from () if isinstance(value, bool) else [str(value)]


def seconds_of(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def job_rates(source, keywords):
    keywords, count = keywords | {"device": "cpu"}, PHOTOS if source == "photos" else FRAMES
    command = [sys.executable, "-m", "frcnn_cli", "detect", source, *as_options(keywords)]
    with open("clip.mp4") as stdin:
        yield count / seconds_of(
            partial(subprocess.run, command, stdin=stdin, check=True, capture_output=True)
        )
    with open("clip.mp4") as stdin, mock.patch("sys.stdin", stdin):
        yield count / seconds_of(partial(detect, source, **keywords))


def report_jobs(names, photos):
    print("| Images or frames a second | Command | Python |")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),
        http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server,
        mock.patch.dict("os.environ", no_proxy="127.0.0.1"),
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path("photos").mkdir()
        for photo in photos[:PHOTOS]:
            Path("photos", photo.name).symlink_to(photo)
        for name in ("clip.mp4", "sound.mp4"):
            save_clip(Path(name), photos, sound=name == "sound.mp4")
        detect(photos[0], masks=True, rank=True, device="cpu")
        for name in names:
            source, keywords = JOBS[name]
            command, python = job_rates(
                source.format(server=f"http://127.0.0.1:{server.server_port}"), keywords
            )
            print(f"| {name} | {command:.1f} | {python:.1f} |", flush=True)
        server.shutdown()


def traffic(frames, objects=30):
    """Boxes that drift across a 1080p frame."""
    rng = np.random.default_rng(0)
    corners, sides = rng.uniform(200, (1500, 700), (objects, 2)), rng.uniform(60, 180, (objects, 2))
    speeds, scores = rng.uniform(-2, 2, (objects, 2)), np.linspace(0.99, 0.75, objects)
    for number in range(frames):
        at = corners + speeds * number + rng.normal(size=(objects, 2))
        fields = np.hstack([at, at + sides]), scores, np.arange(objects) % 2, ("car", "person")
        yield FrameDetections(*fields, 1920, 1080, frame=number, time=number / RATE)


def our_parts(frames, tracked, masked, picture):
    counter = LineCounter((0, 540, 1920, 540))
    return {
        "tracking": lambda: list(Tracker(1 / RATE).follow(frames, 0.5)),
        "counting": lambda: list(map(counter.update, tracked)),
        "drawing": lambda: [draw(picture, each) for each in frames[:20]],
        "drawing-masks": lambda: [draw(picture, each) for each in masked],
    }


def their_parts(frames, tracked, masked, picture):
    import supervision as sv
    from trackers import ByteTrackTracker

    def theirs(found, **more):
        return sv.Detections(found.boxes, confidence=found.scores, class_id=found.class_ids, **more)

    def annotate(each, *first):
        scene = pixels.copy()
        for annotator in (*first, sv.BoxAnnotator()):
            annotator.annotate(scene, each)
        return sv.LabelAnnotator().annotate(scene, each, [f"car {s:.2f}" for s in each.confidence])

    pixels, zone = np.array(picture), sv.LineZone(sv.Point(0, 540), sv.Point(1920, 540))
    frames, masked = list(map(theirs, frames)), [theirs(each, mask=each.masks) for each in masked]
    tracked = [theirs(each, tracker_id=each.track_ids) for each in tracked]
    return {
        "tracking": lambda: list(map(ByteTrackTracker().update, frames)),
        "counting": lambda: list(map(zone.trigger, tracked)),
        "drawing": lambda: [annotate(each) for each in frames[:20]],
        "drawing-masks": lambda: [annotate(each, sv.MaskAnnotator()) for each in masked],
    }


def report_parts(names, photos):
    frames = list(traffic(100))
    discs = np.tile(np.hypot(*np.mgrid[-1:1:28j, -1:1:28j]) < 1, (len(frames[0]), 1, 1)).astype("f")
    inputs = (
        frames,
        list(Tracker(1 / RATE).follow(frames, 0.5)),
        [replace(each, extras={MASKS: discs}) for each in frames[:5]],
        Image.open(photos[0]).resize((1920, 1080)),
    )
    sides = [our_parts(*inputs), *([their_parts(*inputs)] if find_spec("trackers") else [])]
    print("| Frames a second, 30 objects | frcnn | supervision | Ratio |")
    for name in names:
        ours, *theirs = (
            len(side[name]()) / min(seconds_of(side[name]) for _ in range(3)) for side in sides
        )
        peer = f"{theirs[0]:,.0f} | {ours / theirs[0]:.2f}x" if theirs else "not installed |"
        print(f"| {name} | {ours:,.0f} | {peer} |", flush=True)
