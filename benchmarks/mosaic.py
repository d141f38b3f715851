"""How much mAP photos keep under `--tile`, pasted at their own size into 4000x3000 mosaics.

Usage: python -m benchmarks.mosaic [--mosaics 4]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from PIL import Image

from frcnn_cli import Detector
from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.results import tabulate
from frcnn_cli.evaluation.scoring import score_table

SIZE, CELL = (4000, 3000), 500
COLUMNS, PER_MOSAIC = SIZE[0] // CELL, (SIZE[0] // CELL) * (SIZE[1] // CELL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mosaics", type=int, default=4)
    count = parser.parse_args().mosaics
    photos = open_source("voc2007").load("test").sample(count * PER_MOSAIC, 0)
    mosaics = [Image.new("RGB", SIZE, "grey") for _ in range(count)]
    objects = photos.objects.copy()
    for image in range(len(photos)):
        mosaic, cell = divmod(image, PER_MOSAIC)
        corner = (cell % COLUMNS * CELL, cell // COLUMNS * CELL)
        mosaics[mosaic].paste(Image.open(photos.path(image)), corner)
        own = photos.objects["image"] == image
        objects["box"][own] += np.tile(corner, 2)
        objects["image"][own] = mosaic
    pasted = replace(photos.subset(range(count)), objects=objects)

    def measure(name, dataset, images, **options):
        detector, start = Detector(score=0.01, **options), time.perf_counter()
        found = list(detector.stream(images))
        score = score_table(dataset, tabulate(found, dataset.classes), "voc07").map
        print(f"{name:22} mAP {score:.3f}, {(time.perf_counter() - start) / len(found):.2f} s each")
        return score

    alone = measure(f"{len(photos)} photos", photos, map(photos.path, range(len(photos))))
    measure("mosaics, whole", pasted, mosaics)
    print(f"{measure('mosaics, --tile', pasted, mosaics, tile=True) / alone:.1%} kept")


if __name__ == "__main__":
    main()
