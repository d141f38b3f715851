"""Time and peak memory on large inputs, each in a process of its own. For Linux.

Usage: python -m benchmarks.large_inputs labels [OLD_CHECKOUT] | folder PHOTOS

The labelled set has COCO's size, or as many images as the variable IMAGES says.
"""

import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from PIL import Image

IMAGES = int(os.environ.get("IMAGES", 120_000))
BOXES = IMAGES * 860 // 120


def measure(title, *words, checkout=None):
    command, start = [sys.executable, *map(str, words)], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=checkout)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(
        f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB peak",
        flush=True,
    )


def write_images(folder):
    Image.new("RGB", (640, 480)).save(jpeg := io.BytesIO(), "JPEG")
    for number in range(IMAGES):
        (folder / f"{number}.jpg").write_bytes(jpeg.getvalue())


def open_labels(folder, old=None):
    """The same images, labelled in each format in turn."""
    code = "import sys, frcnn_cli.data.sources as s; s.open_source(sys.argv[1]).load('all')"
    peer = "import sys, pycocotools.coco as c; c.COCO(sys.argv[1])"
    write_images(folder)
    for name, write_labels in FORMATS.items():
        write_labels(folder)
        if name == "coco":
            measure(f"{name}, decoding and fingerprinting every image", "-c", code, folder)
            measure("pycocotools, which checks no image", "-c", peer, folder / "labels.json")
        measure(f"{name}, once seen", "-c", code, folder)
        if old and name not in ("kitti", "labelme"):
            measure(f"{name}, the older checkout", "-c", code, folder, checkout=old)
        for path in folder.iterdir():
            if path.is_file() and path.suffix != ".jpg":
                path.unlink()


def as_text(suffix, head, row, tail, folder):
    """Seven boxes an image, in a file beside each or, for CSV, in one table."""
    rng, texts = random.Random(0), []
    for number in range(IMAGES):
        boxes = ([rng.randrange(80), *rng.sample(range(100, 400), 2)] for _ in range(7))
        texts.append("".join(row.format(number, *box) for box in boxes))
    for number, text in enumerate(["".join(texts)] if suffix == "csv" else texts):
        (folder / f"{number}.{suffix}").write_text(head + text + tail)


def coco(folder):
    """A file like train2017's, outlines included."""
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


def detect(folder, photos):
    paths = sorted(Path(photos).resolve().glob("*.jpg"))
    for count in (500, 5000):
        (inputs := folder / str(count)).mkdir()
        for path in paths[:count]:
            (inputs / path.name).symlink_to(path)
        title = f"detect on {len(paths[:count]):,} photos"
        measure(title, "-m", "frcnn_cli", "detect", inputs, "--out", folder / f"out-{count}")


VOC_ROW = (
    "<object><name>{1}</name><bndbox><xmin>9</xmin><ymin>9</ymin>"
    "<xmax>{2}</xmax><ymax>{3}</ymax></bndbox></object>"
)
LABELME_ROW = '{{"label": "{1}", "points": [[9, 9], [{2}, 9], [{2}, {3}], [50, {3}], [20, 40]]}},'
LABELME_END = '{"label": "0", "shape_type": "rectangle", "points": [[1, 1], [8, 8]]}]}'
FORMATS = {
    "coco": coco,
    "yolo": partial(as_text, "txt", "", "{1} 0.{2} 0.{3} 0.1 0.1\n", ""),
    "yolo polygons": partial(as_text, "txt", "", "{1}" + " 0.{2} 0.{3} 0.{3} 0.1" * 12 + "\n", ""),
    "voc": partial(as_text, "xml", "<annotation>", VOC_ROW, "</annotation>"),
    "csv": partial(as_text, "csv", "file,class,x1,y1,x2,y2\n", "{0}.jpg,{1},9,9,{2},{3}\n", ""),
    "kitti": partial(as_text, "txt", "", "c{1} 0 0 0 9 9 {2} {3} 0 0 0 0 0 0 0\n", ""),
    "labelme": partial(as_text, "json", '{"shapes": [', LABELME_ROW, LABELME_END),
}
CASES = {"labels": open_labels, "folder": detect}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/.cache"
        CASES[sys.argv[1]](Path(scratch), *sys.argv[2:])
