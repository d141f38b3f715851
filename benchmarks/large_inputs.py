"""Time and peak memory on large inputs, each in a process of its own. For Linux.

Usage: python -m benchmarks.large_inputs coco | folder PHOTOS
"""

import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

IMAGES, BOXES = 120_000, 860_000


def measure(title, *words):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB peak")


def coco(folder):
    """A file the size of train2017's, outlines included, with its images present."""
    Image.new("RGB", (640, 480)).save(jpeg := io.BytesIO(), "JPEG")
    for number in range(IMAGES):
        (folder / f"{number}.jpg").write_bytes(jpeg.getvalue())
    rng = random.Random(0)
    outline = json.dumps([[round(rng.uniform(0, 480), 2) for _ in range(50)]])
    images = [
        {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(IMAGES)
    ]
    categories = [{"id": n, "name": f"class {n}"} for n in range(80)]
    with (folder / "labels.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": {json.dumps(categories)}')
        for number in range(BOXES):
            box = [round(rng.uniform(1, 200), 2) for _ in range(4)]
            file.write(
                f"{',' if number else ', ' + json.dumps('annotations') + ': ['}"
                f'{{"id": {number}, "image_id": {rng.randrange(IMAGES)}, "bbox": {box}, '
                f'"category_id": {number % 80}, "area": 9.5, "segmentation": {outline}}}'
            )
        file.write("]}")
    code = "import sys, frcnn_cli.data.sources as s; s.open_source(sys.argv[1]).load('all')"
    measure(f"{IMAGES:,} images and {BOXES:,} boxes", "-c", code, folder)
    peer = "import sys, pycocotools.coco as c; c.COCO(sys.argv[1])"
    measure("pycocotools, which checks no image", "-c", peer, folder / "labels.json")


def detect(folder, photos):
    paths = sorted(Path(photos).resolve().glob("*.jpg"))
    for count in (500, 5000):
        (inputs := folder / str(count)).mkdir()
        for path in paths[:count]:
            (inputs / path.name).symlink_to(path)
        title = f"detect on {len(paths[:count]):,} photos"
        measure(title, "-m", "frcnn_cli", "detect", inputs, "--out", folder / f"out-{count}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"coco": coco, "folder": detect}[sys.argv[1]](Path(scratch), *sys.argv[2:])
