"""This checkout against an older one, taking turns, each through its own command line.

Usage: python -m benchmarks.versus_release OLD_CHECKOUT {folder,training,photo}
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from PIL import Image

from frcnn_cli.data.sources import open_source
from frcnn_cli.machine import has_native_bfloat16, usable_cores

HERE = Path(__file__).parents[1]


def frcnn(checkout, *words, read=None):
    """The seconds that a whole process takes, or else what `read` finds in its results."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "frcnn_cli", *map(str, words), "--device", "cpu"]
        environment, start = os.environ | {"PYTHONPATH": str(checkout)}, time.perf_counter()
        done = subprocess.run(
            [*command, "--out", "out"], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return read(Path(folder, "out")) if read else time.perf_counter() - start


def voc_sample(count):
    dataset = open_source("voc2007").load("trainval").sample(count, 1)
    return dataset, [dataset.path(image) for image in range(len(dataset))]


def photo(scratch, options):
    return ["detect", HERE / "examples/cat.jpg"], None


def folder(scratch, options):
    for path in voc_sample(options.photos)[1]:
        (scratch / path.name).symlink_to(path)
    return ["detect", scratch, "--no-images"], None


def training(scratch, options):
    """Both sides take the same steps, on a few photos of one size."""
    dataset, paths = voc_sample(400)
    usual = [image for image, path in enumerate(paths) if Image.open(path).size == (500, 375)]
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for image in usual[: options.training_photos]:
        (scratch / paths[image].name).write_bytes(paths[image].read_bytes())
        for each in dataset.objects[dataset.objects["image"] == image]:
            cells = (paths[image].name, dataset.classes[each["label"]], *each["box"])
            rows.append(",".join(map(str, cells)))
    (scratch / "labels.csv").write_text("\n".join(rows))
    words = ["--preset", "fpn", "--size", 800, "--batch", 2, "--epochs", 1]
    return ["train", "--dataset", scratch / "labels.csv", *words], seconds_per_image


def seconds_per_image(run):
    """As the run itself logged them, less its first steps, which compile and lay out weights."""
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    rates = [row["images_per_second"] for row in rows if "images_per_second" in row]
    return 1 / median(rates[1:] or rates)


WORK = {"photo": (photo, 15), "folder": (folder, 2), "training": (training, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("work", choices=WORK)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--training-photos", type=int, default=16)
    parser.add_argument("--precision", action="append", help="ours; repeat it for several")
    options = parser.parse_args()
    prepare, rounds = WORK[options.work]
    sides = {"old": (options.old.resolve(), [])}
    for precision in options.precision or ["auto"]:
        sides[f"new, {precision}"] = (HERE, ["--precision", precision])
    seconds = {name: [] for name in sides}
    with tempfile.TemporaryDirectory() as scratch:
        words, read = prepare(Path(scratch), options)
        for _ in range(rounds):
            for name, (checkout, extra) in sides.items():
                seconds[name].append(frcnn(checkout, *words, *extra, read=read))
    print(f"{options.work}, {usable_cores()} cores, native bfloat16: {has_native_bfloat16()}")
    for name, times in seconds.items():
        ratio = median(seconds["old"]) / median(times)
        print(f"  {name:14}{median(times):8.2f} s{' an image' if read else ''}{ratio:6.2f}x")


if __name__ == "__main__":
    main()
