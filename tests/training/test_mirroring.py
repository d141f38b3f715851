from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.sources import open_source
from frcnn_cli.training.setup.mirroring import mirrored_classes
from frcnn_cli.training.setup.object_samples import sample_objects
from tests.helpers import ASTRONAUT, CAT, SHARED, needs_shared

PHOTOS = [Image.open(path).convert("RGB").resize((400, 400)) for path in (CAT, ASTRONAUT)]


def polygon(*points):
    ImageDraw.Draw(mask := Image.new("L", (100, 100))).polygon(points, fill=255)
    return mask


def letter(text):
    font = ImageFont.load_default(80)
    ImageDraw.Draw(mask := Image.new("L", (100, 100))).text(
        (20, 0), text, 255, font, stroke_width=2
    )
    return mask


def sign(symbol):
    ImageDraw.Draw(mask := Image.new("L", (100, 100))).ellipse((0, 0, 99, 99), fill=255)
    mask.paste(0, (22, 22), symbol.resize((56, 56)))
    return mask


RIGHT = polygon((0, 35), (55, 35), (55, 5), (99, 50), (55, 95), (55, 65), (0, 65))
LEFT, UP, DOWN = (RIGHT.rotate(angle) for angle in (180, 90, 270))
SHOE = polygon((25, 15), (45, 15), (48, 55), (85, 68), (85, 82), (25, 82))
DISC = sign(Image.new("L", (1, 1)))


def kind(mask, colour=None, across=(0, 1), tilt=8, mirrored=0):
    """How a class looks. `across` bounds its place, and a `mirrored` share faces the other way."""

    def draw(picture, rng):
        shape = ImageOps.mirror(mask) if rng.random() < mirrored else mask
        shape = shape.rotate(rng.uniform(-tilt, tilt), Image.Resampling.BILINEAR, expand=True)
        shape = shape.crop(shape.getbbox())
        scale = rng.uniform(20, 60) / max(shape.size)
        shape = shape.resize([max(4, round(side * scale)) for side in shape.size])
        room = np.subtract(picture.size, shape.size)
        corner = (room * (rng.uniform(*across), rng.random())).astype(int)
        picture.paste(colour or tuple(rng.integers(256, size=3).tolist()), tuple(corner), shape)
        return np.concatenate([corner, corner + shape.size]) + rng.uniform(-1, 1, 4)

    return draw


def make_set(folder, kinds, count=24, copies=1, seed=0):
    """`count` pictures of each kind, on parts of photos. Classes are named 0, 1 and so on."""
    rng, paths, objects = np.random.default_rng(seed), [], []
    for number in range(count * len(kinds)):
        label, (x, y) = number % len(kinds), rng.integers(240, size=2).tolist()
        picture = PHOTOS[rng.integers(2)].crop((x, y, x + 160, y + 120))
        box = kinds[label](picture, rng).clip(0, (160, 120) * 2)
        for _ in range(copies):
            objects.append((len(paths), label, box + rng.uniform(0, 0.1, 4), 0, False, False, 0))
            paths.append(str(folder / f"{len(paths)}.jpg"))
            picture.save(paths[-1])
    return Dataset(
        classes=tuple(map(str, range(len(kinds)))),
        ids=np.array(paths),
        paths=np.array(paths),
        sizes=np.array([(160, 120)] * len(paths)),
        objects=np.array(objects, OBJECT),
    )


MIRRORED = {
    "arrows": [kind(LEFT), kind(RIGHT), kind(UP), kind(DOWN)],
    "red arrows": [kind(LEFT, "red"), kind(RIGHT, "red")],
    "letters": [kind(letter(each)) for each in "bdoe"],
    "turn signs": [kind(sign(each), "blue") for each in (LEFT, RIGHT, UP)],
    "shoes": [kind(SHOE, tilt=30), kind(ImageOps.mirror(SHOE), tilt=30)],
    "shoes at any angle": [kind(SHOE, "red", tilt=180), kind(SHOE, "red", tilt=180, mirrored=1)],
    "sides": [kind(DISC, across=(0, 0.45)), kind(DISC, across=(0.55, 1))],
}
UNRELATED = {
    "up and down": [kind(UP), kind(DOWN)],
    "facing either way": [kind(SHOE, mirrored=0.5), kind(LEFT, mirrored=0.5)],
    "other letters": [kind(letter(each)) for each in "FJRk7"],
    "the same look": [kind(LEFT), kind(LEFT)],
    "knights of two colours": [kind(SHOE, "white"), kind(SHOE, "black", mirrored=1)],
    "two shapes with a side each": [kind(UP, "red", (0, 0.4)), kind(DISC, "red", (0.6, 1))],
}


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("name", [*MIRRORED, *UNRELATED])
def test_mirror_images_are_found_and_nothing_else(tmp_path, name, copies):
    dataset = make_set(tmp_path, (MIRRORED | UNRELATED)[name], 40, copies)
    assert mirrored_classes(dataset) == ([("0", "1")] if name in MIRRORED else [])


def test_a_pair_that_keeps_its_order_anywhere_in_the_image_is_found(tmp_path):
    dataset = make_set(tmp_path, [kind(DISC)])
    objects = np.repeat(dataset.objects, 2)
    objects["label"][1::2] = 1
    objects["box"][1::2, [0, 2]] += 2
    assert mirrored_classes(replace(dataset, classes=("a", "b"), objects=objects)) == [("a", "b")]


def test_the_order_of_the_images_changes_nothing(tmp_path):
    dataset = make_set(tmp_path, MIRRORED["red arrows"], count=60)
    objects = dataset.objects[::-1].copy()
    objects["image"] = dataset.objects["image"]
    backwards = replace(dataset, paths=dataset.paths[::-1], objects=objects)
    np.testing.assert_array_equal(sample_objects(backwards).crops, sample_objects(dataset).crops)


def test_few_objects_and_unreadable_images_are_no_error(tmp_path):
    dataset = make_set(tmp_path, MIRRORED["red arrows"], count=12)
    dataset.path(0).write_bytes(b"no picture")
    assert mirrored_classes(dataset) == [("0", "1")]
    assert all(mirrored_classes(dataset.subset(range(count))) == [] for count in range(4))


@needs_shared
@pytest.mark.parametrize("name", ["bccd", "voc2007-sample"])
def test_real_sets_keep_their_flips(name):
    source = open_source(str(SHARED / name))
    assert mirrored_classes(source.load(source.train_split)) == []
