"""Generated datasets load to just the boxes that were written, and every other file is listed."""

import os
import random
import shutil
from pathlib import Path

import pytest

from frcnn_cli.data.accounting import unused_files
from frcnn_cli.data.collection import open_collection
from frcnn_cli.errors import FrcnnError
from tests.data import writers
from tests.data.writers import boxes_by_path, photo, voc_file, write

FOLDERS = ["", "cam1", "cam2", "day1/cam1", "day2/cam1", "covid_test", "写真 [red]"]
HOMES = [("", ""), ("images", "labels"), ("JPEGImages", "Annotations"), ("shots", "boxes")]
FOR_EACH_IMAGE = {
    "voc": (".xml", voc_file),
    "yolo": (".txt", writers.yolo_file),
    "labelme": (".json", writers.labelme_file),
    "kitti": (".txt", writers.kitti_file),
}
FOR_ALL = {
    "coco": (".json", writers.coco_file),
    "csv": (".csv", writers.csv_file),
    "cvat": (".xml", writers.cvat_file),
    "label-studio": (".json", writers.studio_file),
    "via": (".json", writers.via_file),
}


def random_objects(rng):
    corners = ((rng.randrange(50), rng.randrange(40)) for _ in range(rng.randint(1, 3)))
    return sorted(
        (rng.choice(["cat", "dog"]), (x, y, x + rng.randint(5, 50), y + rng.randint(5, 40)))
        for x, y in corners
    )


def build(kind, rng):
    """Each image's objects, the label files that hold them, and the names of missing images."""
    image_home, label_home = rng.choice(HOMES)
    image_root, label_root = Path("set", image_home), Path("set", label_home)
    places = [Path(folder, f"img{n}") for folder in rng.sample(FOLDERS, 3) for n in range(4)]
    places = rng.sample(places, 11)
    labelled, unlabelled, orphans = places[:8], places[8:10], places[10 : 10 + (rng.random() < 0.4)]
    files = {
        place: image_root / place.with_suffix(rng.choice([".jpg", ".png", ".JPG"]))
        for place in places
    }
    for place in labelled + unlabelled:
        photo(files[place])
    if files[labelled[0]].suffix == files[labelled[1]].suffix:
        shutil.copy(files[labelled[0]], files[labelled[1]])
    objects = {place: random_objects(rng) for place in labelled + orphans}
    truth = {files[place].as_posix(): objects[place] for place in labelled}

    suffix, save = (FOR_EACH_IMAGE | FOR_ALL)[kind]
    if kind in FOR_EACH_IMAGE:
        style = rng.choice([lambda f: f.stem, lambda f: f.stem.upper(), lambda f: f.name])
        label_files = {p: label_root / p.with_name(style(files[p]) + suffix) for p in objects}
        for place, file in label_files.items():
            save(file, objects[place])
        used = [label_files[place] for place in labelled]
    else:
        prefix = rng.choice([image_root.relative_to("set"), Path(), Path("C:/work", image_home)])
        stated = {(prefix / p.with_name(files[p].name)).as_posix(): objects[p] for p in objects}
        used = [save(label_root / f"a{suffix}", stated)]
    if kind == "yolo":
        used.append(write("set/classes.txt", "cat\ndog\n"))
        folders = {files[place].parent for place in labelled}
        truth |= {files[p].as_posix(): [] for p in unlabelled if files[p].parent in folders}

    write("set/notes.txt", "Taken in May.")
    write("set/settings.json", '{"zoom": 2}')
    photo(image_root / "._img0.jpg")
    photo(Path("set/masks") / labelled[0].with_suffix(".png"))
    if kind != "voc":
        voc_file("set/old/lost.xml", random_objects(rng))
    return truth, used, [place.name for place in orphans]


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("kind", [*FOR_EACH_IMAGE, *FOR_ALL])
def test_every_file_is_used_as_written_or_listed(kind, seed):
    truth, label_files, missing = build(kind, random.Random(f"{kind}{seed}"))
    try:
        collection = open_collection(["set"])
        dataset = collection.sources[0].load("all")
    except FrcnnError as error:
        assert kind != "yolo" and missing, error
        assert missing[0] in str(error).lower() and "is missing" in str(error)
        return
    assert kind == "yolo" or not missing
    assert collection.format == kind and boxes_by_path(dataset) == truth
    unused = [
        os.path.relpath(path) for paths in unused_files(collection, {}).values() for path in paths
    ]
    everything = [str(path) for path in Path("set").rglob("*") if path.is_file()]
    assert sorted([*unused, *map(str, map(Path, truth)), *map(str, label_files)]) == sorted(
        everything
    )
