"""Selective search on VOC 2007 test: its recall, and its speed beside OpenCV's.

Usage: python -m benchmarks.selective_search [--images 500] [--timed 40]

Needs opencv-contrib-python-headless. Each side gets a thread for each core, and decodes for itself.
"""

import argparse
import time
from functools import partial

import cv2
import numpy as np

from frcnn_cli import selective_search
from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.recall import recall_score
from frcnn_cli.machine import usable_cores
from frcnn_cli.parallel import ordered_map


def opencv_fast(path):
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.imread(str(path)))
    search.switchToSelectiveSearchFast()
    boxes = search.process()
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def measure(name, search, dataset):
    search(dataset.path(0))  # Loads or compiles the kernels.
    start = time.perf_counter()
    found = list(ordered_map(search, map(dataset.path, range(len(dataset))), usable_cores()))
    seconds, score = (time.perf_counter() - start) / len(dataset), recall_score(dataset, found)
    print(
        f"| {name} | {len(dataset)} | {score.stats['boxes an image']:,.0f} | {score.map:.4f} "
        f"| {score.stats['MABO']:.4f} | {seconds:.3f} |",
        flush=True,
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=500)
    parser.add_argument("--timed", type=int, default=40)
    options = parser.parse_args()
    test = open_source("voc2007").load("test")
    print(f"{usable_cores()} cores\n| Search | Images | Boxes | Recall | MABO | Seconds |")
    for mode in ("single", "fast", "quality") if options.images else ():
        measure(
            mode,
            partial(selective_search, mode=mode, threads=1),
            test.subset(range(options.images)),
        )
    if options.timed:
        few = test.subset(range(options.timed))
        ours = measure("fast", partial(selective_search, threads=1), few)
        print(f"{measure('OpenCV fast', opencv_fast, few) / ours:.1f}x as fast")


if __name__ == "__main__":
    main()
