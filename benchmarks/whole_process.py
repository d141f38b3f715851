"""`frcnn detect` against the plainest torchvision script, each timed as a whole process.

Usage: python -m benchmarks.whole_process [PHOTO] [--frcnn PATH]

The peer builds its model with no weights and draws nothing, both of which favour it.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

PEER = """
import sys, torch
from torchvision.io import decode_image
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn as build
with torch.inference_mode():
    print(build(weights_backbone=None).eval()([decode_image(sys.argv[1], "RGB") / 255]))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", default=Path(__file__).parents[1] / "examples/cat.jpg")
    parser.add_argument("--frcnn", default=Path(sys.executable).with_name("frcnn"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    photo = Path(options.photo).resolve()
    commands = {
        "frcnn detect": [options.frcnn, "detect", photo, "--device", "cpu"],
        "torchvision script": [sys.executable, "-c", PEER, photo],
        "frcnn --help": [options.frcnn, "--help"],
    }
    seconds = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(options.rounds):
            for name, command in commands.items():
                start = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        print(f"{name:20} first {times[0]:.2f} s, median {median(times):.2f} s")
    peer, ours = median(seconds["torchvision script"]), seconds["frcnn detect"]
    print(f"{peer / median(ours):.1f}x as fast; {peer / ours[0]:.1f}x on the first run")


if __name__ == "__main__":
    main()
