"""How many near-copies of each kind are found, how many false twins, and how long it takes.

Usage: python -m benchmarks.near_copies recall DATASET SPLIT | scale
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.content.survey import SURVEY, survey
from frcnn_cli.data.content.twins import group_twins, twins_between
from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.media.images import load_picture
from frcnn_cli.data.sources import open_source
from frcnn_cli.data.splits import hold_out

COPIED, IMAGES, BOXES_EACH = 200, 120_000, 7


def warped(image, boxes, matrix, size):
    """Both under an affine map `[2, 3]` of pixels, as an exporter would write them."""
    inverse = np.linalg.inv(np.vstack([matrix, [0, 0, 1]]))[:2].ravel()
    image = image.transform(size, Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR)
    corners = boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ matrix[:, :2].T + matrix[:, 2]
    return image, np.hstack([corners.min(axis=1), corners.max(axis=1)]).clip(0, size * 2)


def about_centre(image, boxes, linear):
    centre = np.array(image.size) / 2
    return warped(image, boxes, np.c_[linear, centre - np.array(linear) @ centre], image.size)


def resized(image, boxes, size):
    return image.resize(size), boxes * np.tile(np.divide(size, image.size), 2)


def cropped(image, boxes, rng):
    size = np.rint(np.array(image.size) * (1 - rng.uniform(0.02, 0.2))).astype(int)
    corner = rng.integers(0, image.size - size + 1)
    return warped(image, boxes, np.c_[np.eye(2), -corner], tuple(size.tolist()))


def rotated(image, boxes, rng):
    angle = np.radians(rng.uniform(-15, 15))
    cos, sin = np.cos(angle), np.sin(angle)
    return about_centre(image, boxes, [[cos, -sin], [sin, cos]])


def sheared(image, boxes, rng):
    across, down = np.tan(np.radians(rng.uniform(-10, 10, 2)))
    return about_centre(image, boxes, [[1, across], [down, 1]])


def flipped(image, boxes, rng):
    return about_centre(image, boxes, [[-1, 0], [0, 1]])


def turned(image, boxes, rng):
    return warped(image, boxes, np.array([[0, -1, image.height], [1, 0, 0]]), image.size[::-1])


def recoloured(image, boxes, rng):
    for change in (ImageEnhance.Brightness, ImageEnhance.Color):
        image = change(image).enhance(rng.uniform(0.75, 1.25))
    return image, boxes


def noisy(image, boxes, rng):
    pixels = np.array(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 2))))
    spoilt = rng.random(pixels.shape[:2]) < 0.03
    pixels[spoilt] = 255 * rng.integers(0, 2, (spoilt.sum(), 1))
    return Image.fromarray(pixels), boxes


def augmented(image, boxes, rng):
    image, boxes = resized(image, boxes, (416, 416))
    for change in (flipped, cropped, rotated, recoloured, noisy)[rng.integers(2) :]:
        image, boxes = change(image, boxes, rng)
    return image, boxes


KINDS = {
    "recompressed": lambda image, boxes, rng: (image, boxes),
    "halved": lambda image, boxes, rng: resized(
        image, boxes, (image.width // 2, image.height // 2)
    ),
    "stretched": lambda image, boxes, rng: resized(image, boxes, (416, 416)),
    "flipped": flipped,
    "turned": turned,
    "recoloured": recoloured,
    "grey": lambda image, boxes, rng: (image.convert("L"), boxes),
    "blur and noise": noisy,
    "cropped": cropped,
    "rotated": rotated,
    "sheared": sheared,
    "augmented": augmented,
}


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def copies_of(originals, change, folder):
    rng, paths, objects = np.random.default_rng(0), [], originals.objects.copy()
    for image, path in enumerate(originals.paths.tolist()):
        own = objects["image"] == image
        copy, boxes = change(load_picture(path).image, objects["box"][own], rng)
        paths.append(f"{folder}/{image}.jpg")
        copy.save(paths[-1], quality=60)
        objects["box"][own] = boxes.round()
    kept = (objects["box"][:, 2:] - objects["box"][:, :2]).min(axis=1) > 1
    rows = survey(paths)[0]
    changes = {"paths": np.array(paths), "sizes": rows["size"], "objects": objects[kept]}
    return replace(originals, fingerprints=rows, **changes)


def recall(folder, locator, split):
    dataset = open_source(locator).load(split)
    os.environ["XDG_CACHE_HOME"] = str(folder / "unseen")
    (rows, _), seconds = timed(survey, dataset.paths.tolist())
    dataset = replace(dataset, fingerprints=rows)
    groups, record = group_twins(dataset), ImageRecord().extended(dataset, [])
    print(f"{len(dataset)} images, {1000 * seconds / len(dataset):.1f} ms each")
    print(f"{groups.max() + 1} groups, the largest of {np.bincount(groups).max()}")
    chosen = np.sort(np.random.default_rng(1).permutation(len(dataset))[:COPIED])
    for kind, change in KINDS.items():
        copies = copies_of(dataset.subset(chosen), change, folder)
        found, copy = twins_between(dataset, copies).T
        print(
            f"{kind}: {(found == chosen[copy]).sum() / len(copies):.1%} found, "
            f"{(groups[found] != groups[chosen[copy]]).sum()} pairs with another group, "
            f"{record.trained_on(copies).mean():.1%} known to a model's record"
        )


def made_up(kind):
    """A large set whose fingerprints are drawn at random, and not taken from files."""
    rng, rows = np.random.default_rng(0), np.zeros(IMAGES, SURVEY)
    varied = IMAGES if kind == "unrelated" else 1
    rows["size"], rows["digest"] = 640, rng.integers(2**64, size=IMAGES, dtype=np.uint64)
    rows["descriptors"] = rng.integers(2**64, size=rows["descriptors"][:varied].shape, dtype="u8")
    rows["keypoints"] = rng.integers(256, size=rows["keypoints"][:varied].shape)
    rows["sketch"] = rng.normal(0, 30, rows["sketch"][:varied].shape).clip(-90, 90)
    corners = rng.uniform(0, 560, (IMAGES, BOXES_EACH, 2))
    if kind == "one camera":
        rows["sketch"] += rng.integers(-12, 13, rows["sketch"].shape)
        rows["descriptors"] ^= np.uint64(1) << rng.integers(64, size=(IMAGES, 1), dtype="u8")
    elif kind == "one video":
        phases = rng.uniform(0.005, 0.03, 46) * np.arange(IMAGES)[:, None]
        rows["sketch"] += (30 * np.sin(phases[:, :32])).astype(np.int8)
        corners = 280 + 280 * np.sin(phases[:, 32:]).reshape(corners.shape)
    elif kind == "identical":
        corners[:] = corners[0]
    objects = np.zeros(IMAGES * BOXES_EACH, OBJECT)
    objects["image"] = np.arange(IMAGES).repeat(BOXES_EACH)
    objects["box"] = np.dstack([corners, corners + 60]).reshape(-1, 4)
    names = np.arange(IMAGES).astype(str)
    return Dataset(("thing",), names, names, rows["size"], objects, fingerprints=rows)


def scale(folder):
    for kind in ("unrelated", "one camera", "one video", "identical"):
        arguments = made_up(kind), 1000, *np.zeros((2, IMAGES), bool)
        (held, first), (_, again) = (timed(hold_out, *arguments) for _ in range(2))
        print(f"{kind}: {held.sum()} held out in {first:.1f} s, and again in {again:.1f} s")
    paths = [f"{folder}/{number}.png" for number in range(IMAGES)]
    Image.new("RGB", (8, 8)).save(paths[0])
    content = Path(paths[0]).read_bytes()
    for path in paths:
        Path(path).write_bytes(content)
    time.sleep(2)
    survey(paths)
    print(f"Surveyed again in {timed(survey, paths)[1]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        {"recall": recall, "scale": scale}[sys.argv[1]](Path(scratch), *sys.argv[2:])
