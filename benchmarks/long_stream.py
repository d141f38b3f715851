"""Memory over an hour of a stream that is tracked, counted, drawn and saved with its sound.

Usage: python -m benchmarks.long_stream [MINUTES]

The frames are tiny, come through a pipe as fast as they are taken, and go to the tests' stand-in
for a model. A new car passes every four seconds. It reads memory from Linux's /proc.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import av
import numpy as np

from frcnn_cli import detect
from tests.video.scenes import SquareFinder

RATE, SAMPLES_A_FRAME = 10, 1600


def broadcast(minutes):
    with av.open(sys.stdout.buffer, "w", "mpegts") as video:
        picture = video.add_stream("libx264", RATE, {"preset": "ultrafast"}, width=64, height=96)
        sound = video.add_stream("mp2", RATE * SAMPLES_A_FRAME, layout="mono")
        for number in range(round(minutes * 60 * RATE)):
            pixels, top = np.zeros((96, 64, 3), np.uint8), number % 40 * 6
            pixels[top : top + 20, 15:45, 0] = 255
            video.mux(picture.encode(av.VideoFrame.from_ndarray(pixels)))
            samples = av.AudioFrame.from_ndarray(np.zeros((1, SAMPLES_A_FRAME), "h"), "s16", "mono")
            samples.sample_rate, samples.pts = sound.rate, number * SAMPLES_A_FRAME
            video.mux(sound.encode(samples))
        video.mux(picture.encode())


def show(saved, _):
    if (frame := saved.record["frame"] + 1) % (10 * 60 * RATE) == 0 or frame == 60 * RATE:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
        print(f"| {frame // RATE // 60} | {megabytes:.1f} |", flush=True)


def main():
    minutes = float(sys.argv[1]) if sys.argv[1:] else 60
    source = f"from benchmarks.long_stream import broadcast; broadcast({minutes})"
    print("| Minute | Resident MiB |")
    with (
        subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as camera,
        mock.patch("sys.stdin", camera.stdout),
        mock.patch("frcnn_cli.serving.detector.open_backend", SquareFinder),
        tempfile.TemporaryDirectory() as out,
    ):
        totals = detect("-", out=out, line=(0, 48, 64, 48), live=False, show=show).totals
    print(f"{totals.crossings['down']['car']} of {minutes * 15:.0f} cars counted")


if __name__ == "__main__":
    main()
