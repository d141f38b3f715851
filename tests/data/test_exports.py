"""Sets as labelling tools, exporters and links leave them."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from frcnn_cli import check_dataset
from frcnn_cli.data.content.twins import group_twins
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.data.test_pairing import CAT_BOX, DOG_BOX, load, unused
from tests.data.writers import coco_file, photo, voc_file, write, yolo_file

NAMES = "names: [cat, dog]\n"
SPLITS = "train: images/train\nval: images/val\n"


def yolo(images, labels, names="ab", objects=CAT_BOX):
    for name in names:
        photo(f"{images}/{name}.jpg"), yolo_file(f"{labels}/{name}.txt", objects)


def ultralytics(root):
    for split in ("train", "val"):
        yolo(f"{root}/images/{split}", f"{root}/labels/{split}")


@pytest.mark.parametrize(
    ("prefix", "others"),
    [
        ("images/", ["frames/c.jpg", "frames/d.jpg"]),
        ("images/", ["c.jpg", "d.jpg"]),
        ("", ["thumbs/a.jpg", "thumbs/c.jpg", "thumbs/d.jpg"]),
    ],
)
def test_a_folder_of_other_pictures_does_not_fill_a_gap(prefix, others):
    for name in ("images/a.jpg", "images/b.jpg", "images/e.jpg", *others):
        photo(f"set/{name}")
    coco_file("set/a.json", {f"{prefix}{name}.jpg": CAT_BOX for name in "abcde"})
    with pytest.raises(FrcnnError, match=r"c\.jpg is missing.* 1 more image .* --images"):
        load()


def test_a_lone_namesake_in_a_twin_folder_gets_no_boxes():
    yolo("set/images", "set/labels", "abc"), write("set/classes.txt", "cat")
    os.remove("set/images/c.jpg"), photo("set/frames/c.jpg")
    assert load().keys() == {"set/images/a.jpg", "set/images/b.jpg"}
    assert unused().keys() == {"set/frames/c.jpg", "set/labels/c.txt"}


def test_one_folder_of_labels_may_serve_two_twin_folders():
    yolo("set/images/jpeg", "set/labels"), yolo("set/images/png", "set/labels", "cd")
    assert len(load()) == 4


def test_folders_that_differ_by_a_sign_keep_their_own_labels():
    write("set/classes.txt", "cat\ndog")
    (
        yolo("set/images/A+", "set/labels/A+", "a"),
        yolo("set/images/A-", "set/labels/A-", "a", DOG_BOX),
    )
    assert load() == {"set/images/A+/a.jpg": CAT_BOX, "set/images/A-/a.jpg": DOG_BOX}


def test_an_image_whose_label_file_is_misplaced_is_no_background():
    yolo("set/images/train", "set/labels/train"), yolo("set/images/val", "set/labels/val", "cd")
    yolo("set/images/train", "set/labels/val", "e")
    assert len(load(split="train")) == 2
    assert unused().keys() == {"set/images/train/e.jpg", "set/labels/val/e.txt"}


def test_a_stated_folder_may_be_a_link_within_the_set_or_percent_encoded():
    photo("set/archive/a.jpg"), photo("set/my shots/b.jpg"), os.symlink("archive", "set/shots")
    coco_file("set/a.json", {"shots/a.jpg": CAT_BOX, "my%20shots/b.jpg": DOG_BOX})
    assert load() == {"set/archive/a.jpg": CAT_BOX, "set/my shots/b.jpg": DOG_BOX}


def test_a_label_file_goes_with_the_folder_of_its_name():
    for day, objects in (("day1", CAT_BOX), ("day2", DOG_BOX)):
        photo(f"set/{day}/a.jpg"), coco_file(f"set/{day}.json", {"a.jpg": objects})
    assert load() == {"set/day1/a.jpg": CAT_BOX, "set/day2/a.jpg": DOG_BOX}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.json", '{"categories": [{"id": 0, "name": "cat"}]}'),
        ("test.json", '{"images": [{"id": 1, "file_name": "z.jpg"}], "categories": []}'),
        ("settings.yaml", "model:\n  names: [a]\n"),
        ("project.xml", "<a><b></a>"),
    ],
)
@pytest.mark.parametrize("kind", ["voc", "coco"])
def test_other_programs_files_are_only_listed(name, text, kind):
    photo("set/a.jpg"), write(f"set/{name}", text)
    coco_file("set/a.json", {"a.jpg": CAT_BOX}) if kind == "coco" else voc_file(
        "set/a.xml", CAT_BOX
    )
    assert unused() == {f"set/{name}": "files that hold no labels of this set"}


def test_a_description_reads_only_its_own_set_among_others():
    ultralytics("datasets/a"), write("a.yaml", f"{NAMES}path: a\n{SPLITS}")
    photo("datasets/b/images/test/z.jpg"), write("datasets/b/labels/test/z.txt", "57 .5 .5 .1 .1")
    assert check_dataset("a.yaml").images == {"train": 2, "val": 2}


def test_roboflow_s_project_may_have_a_split_s_word_in_its_name():
    for split in ("train", "valid", "test"):
        yolo(f"set/{split}/images", f"set/{split}/labels")
    for name in ("dataset", "copy"):
        write(f"set/{name}.yaml", NAMES + "train: Test-1/train/images\nval: Test-1/valid/images")
    assert check_dataset("set").images == {"train": 2, "val": 2, "test": 2}


def test_label_folders_give_the_splits_of_one_folder_of_images():
    yolo("photos", "set/labels/train", "abc"), yolo("photos", "set/labels/val", "d")
    write("set/data.yaml", NAMES + SPLITS)
    assert check_dataset("set", images="photos").images == {"train": 3, "val": 1}


def test_class_lists_may_have_grown_but_not_differ():
    yolo("set/a", "set/a", "a"), yolo("set/b", "set/b", "b", DOG_BOX)
    write("set/a/classes.txt", "cat"), write("set/b/classes.txt", "cat\ndog")
    assert load() == {"set/a/a.jpg": CAT_BOX, "set/b/b.jpg": DOG_BOX}
    write("set/a/data.yaml", "names: [dog, cat]")
    with pytest.raises(FrcnnError, match=r"b/classes\.txt list the classes differently"):
        load()


def test_a_class_called_valid_is_no_split():
    for folder, objects in (("valid", CAT_BOX), ("invalid", DOG_BOX)):
        voc_file(photo(f"set/{folder}/a.jpg").with_suffix(".xml"), objects)
    assert check_dataset("set").images == {"all": 2}


def test_a_picture_in_both_scored_splits_is_named():
    for split, seed in (("train", 1), ("val", 2), ("test", 2)):
        voc_file(photo(f"set/{split}/a.jpg", seed=seed).with_suffix(".xml"), CAT_BOX)
    assert check_dataset("set").duplicates == [
        [f"{split}: {Path.cwd()}/set/{split}/a.jpg" for split in ("val", "test")]
    ]


def test_a_label_file_that_cannot_be_opened_is_named():
    yolo("set", "set"), photo("set/c.jpg"), os.symlink("nowhere", "set/c.txt")
    with pytest.raises(FrcnnError, match=r"c\.txt: No such file"):
        load()


def test_tracks_that_cross_keep_their_frames_together():
    scene = Image.open(photo("scene.png", seed=0))
    for clip, (left, top) in enumerate([(35, 18), (41, 19), (8, 9), (1, 31), (1, 26)]):
        for frame in range(8):
            x, y = left + 2 * frame, top + frame
            path, picture = photo(f"set/{clip}_{frame}.jpg"), scene.copy()
            ImageDraw.Draw(picture).rectangle(box := (x, y, x + 22, y + 22), "red")
            picture.save(path), voc_file(path.with_suffix(".xml"), [("cat", box)])
    groups = group_twins(open_source("set").load("all")).reshape(5, 8)
    assert (groups == groups[:, :1]).all() and len(np.unique(groups)) > 1
