"""Kill a run at ten random moments, resuming each time; it must end as an unbroken run does.

Usage: python -m benchmarks.kill_and_resume
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.numpy

from tests.helpers import TINY_TRAINING, make_shapes

KILLS, EPOCHS = 10, 80


def train(*words):
    command = [sys.executable, "-m", "frcnn_cli", "train", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for(condition, process):
    while process.poll() is None and not condition():
        time.sleep(0.001)


def main(folder):
    rng, broken = random.Random(0), folder / "broken"
    start = ("--dataset", make_shapes(folder / "set", 20), "--epochs", EPOCHS, *TINY_TRAINING)
    assert train(*start, "--out", folder / "whole").wait() == 0
    process = train(*start, "--out", broken)
    wait_for((broken / "config.json").exists, process)
    for kill in range(KILLS):
        if kill % 2:  # Half of them aim at a moment when a file is being written.
            stale = set(broken.glob(".*.partial"))
            wait_for(lambda stale=stale: set(broken.glob(".*.partial")) - stale, process)
        time.sleep(rng.uniform(0, 0.15 if kill % 2 else 8))
        assert process.poll() is None, "the run ended before it could be killed"
        process.kill(), process.wait()
        process = train("--resume", broken, "--device", "cpu")
    assert process.wait() == 0
    ours, theirs = (
        safetensors.numpy.load_file(folder / run / "last.safetensors")
        for run in ("broken", "whole")
    )
    print(
        f"Resumed after {KILLS} kills; same weights:",
        all(np.array_equal(ours[k], theirs[k]) for k in ours),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
