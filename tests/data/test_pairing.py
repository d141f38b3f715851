"""Labels land on their own image or on none, and what is left out is named."""

import os
from pathlib import Path
from unittest import mock

import pytest

from frcnn_cli import check_dataset
from frcnn_cli.data.collection import open_collection
from frcnn_cli.data.pairing import index
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.data.writers import boxes_by_path, coco_file, csv_file, photo, voc_file, write, yolo_file
from tests.helpers import CAT, save_json

CAT_BOX, DOG_BOX = [("cat", (10, 20, 40, 60))], [("dog", (50, 8, 90, 32))]


def load(path="set", split="all", images=None):
    return boxes_by_path(open_source(path, images and Path(images).resolve()).load(split))


def unused(*datasets):
    found = check_dataset(datasets or "set").unused
    return {os.path.relpath(path): reason for reason, paths in found.items() for path in paths}


@pytest.mark.parametrize(
    "save",
    [lambda images: coco_file("set/a.json", images), lambda images: csv_file("set/a.csv", images)],
)
@pytest.mark.parametrize(
    ("there", "stated"),
    [
        (["cam1/1.jpg"], ["cam1/1.jpg", "cam2/1.jpg"]),
        (["cam1/1.jpg"], ["/mnt/cam1/1.jpg", "/mnt/cam2/1.jpg"]),
        (["cam1/1.jpg", "cam1/2.jpg"], ["/mnt/cam1/1.jpg", "/mnt/left/2.jpg"]),
        (["cam1/1.jpg"], ["cam2/1.jpg"]),
        (["val/1.jpg"], ["train/1.jpg"]),
        (["val/images/1.jpg"], ["D:/train/images/1.jpg"]),
        (["a.jpg"], ["a.jpg", "a.png"]),
        (["b.jpg", "masks/a.png"], ["b.jpg", "a.jpg"]),
    ],
)
def test_a_namesake_does_not_stand_in_for_a_missing_image(save, there, stated):
    for name in there:
        photo(f"set/{name}")
    save(dict.fromkeys(stated, CAT_BOX))
    with pytest.raises(FrcnnError, match=f"{stated[-1]} is missing"):
        load()


def test_a_split_does_not_borrow_another_s_image():
    photo("set/val/1.jpg")
    coco_file("set/train.json", {"1.jpg": CAT_BOX})
    coco_file("set/val.json", {"1.jpg": DOG_BOX})
    assert load(split="val") == {"set/val/1.jpg": DOG_BOX}
    with pytest.raises(FrcnnError, match=r"train\.json .* is missing"):
        load(split="train")


def test_the_exact_name_wins_over_a_mask():
    photo("set/images/a.jpg"), photo("set/annotations/a.png")
    labels = coco_file("set/annotations/labels.json", {"a.jpg": CAT_BOX})
    assert load() == {"set/images/a.jpg": CAT_BOX}
    labels.unlink()
    voc_file("set/annotations/a.xml", CAT_BOX)
    assert load() == {"set/images/a.jpg": CAT_BOX}
    assert unused() == {"set/annotations/a.png": "masks"}


def test_lists_name_files_with_their_folders():
    for split, folder, objects in (("train", "c1", CAT_BOX), ("test", "c2", DOG_BOX)):
        photo(f"set/JPEGImages/{folder}/1.jpg")
        voc_file(f"set/Annotations/{folder}/1.xml", objects)
        write(f"set/ImageSets/Main/{split}.txt", f"{folder}/1\n")
    assert load(split="train") == {"set/JPEGImages/c1/1.jpg": CAT_BOX}
    assert load(split="test") == {"set/JPEGImages/c2/1.jpg": DOG_BOX}


def test_darknet_s_lists_count_only_if_they_cover_the_set():
    write("set/obj.names", "cat\ndog")
    for number in range(10):
        photo(f"set/obj/{number}.jpg"), yolo_file(f"set/obj/{number}.txt", CAT_BOX)
    write("set/test.txt", "data/obj/0.jpg\n")
    assert unused() == {"set/test.txt": "split lists that cover too few of the images"}
    write("set/train.txt", "".join(f"data/obj/{number}.jpg\n" for number in range(1, 10)))
    assert check_dataset("set").images == {"train": 9, "test": 1}


def test_loose_names_are_paired_and_reported():
    write("set/classes.txt", "cat\ndog")
    photo("set/IMG_2.jpg"), photo("set/IMG_3.jpg")
    yolo_file("set/img_2.txt", CAT_BOX), yolo_file("set/IMG_3.jpg.txt", DOG_BOX)
    assert load() == {"set/IMG_2.jpg": CAT_BOX, "set/IMG_3.jpg": DOG_BOX}
    assert "letter case or suffix (2)" in check_dataset("set").repairs[0]


def test_labels_in_a_folder_of_any_name_or_apart_from_the_images():
    write("set/classes.txt", "cat\ndog")
    photo("set/shots/a.jpg"), yolo_file("set/yolo boxes/a.txt", CAT_BOX)
    assert load() == {"set/shots/a.jpg": CAT_BOX}
    photo("set/others/a.jpg")
    with pytest.raises(FrcnnError, match=r"cannot tell whether it labels .* --images"):
        load()
    photo("far/a.jpg")
    assert load(images="far") == {"far/a.jpg": CAT_BOX}
    assert load(str(coco_file("a/b.json", {"a.jpg": DOG_BOX})), images="far") == {
        "far/a.jpg": DOG_BOX
    }


def test_a_description_may_lead_out_of_its_folder():
    write("set/data.yaml", f"path: {Path.cwd() / 'far'}\rtrain: images/train\rnames: [cat, dog]\r")
    photo("far/images/train/a.jpg"), yolo_file("far/labels/train/a.txt", DOG_BOX)
    assert load(split="train") == {"far/images/train/a.jpg": DOG_BOX}


@pytest.mark.parametrize(
    "name",
    [
        "/data/local-files/?d=shots/my%20photo.jpg",
        "http://localhost:8080/shots/my%20photo.jpg",
        "s3://bucket/shots/my photo.jpg",
    ],
)
def test_names_as_labelling_tools_write_them(name):
    photo("set/shots/my photo.jpg"), photo("set/other/my photo.jpg")
    coco_file("set/result.json", {name: CAT_BOX})
    assert load() == {"set/shots/my photo.jpg": CAT_BOX}


def test_what_is_left_out_is_named_in_training_as_in_the_check(frcnn):
    for name in "abc":
        photo(f"voc/{name}.jpg"), photo(f"csv/{name}.jpg")
    voc_file("voc/a.xml", CAT_BOX)
    photo("yolo/a.jpg"), yolo_file("yolo/a.txt", CAT_BOX), yolo_file("yolo/gone.txt", CAT_BOX)
    rows = "".join(
        f"{name}.jpg,cat,1,1,30,30,{split}\n"
        for name, split in zip("abc", ("train", "train", "dev"), strict=True)
    )
    write("csv/a.csv", "file,class,x1,y1,x2,y2,split\n" + rows)
    wanted = {
        "voc/b.jpg": "images with no labels",
        "voc/c.jpg": "images with no labels",
        "yolo/gone.txt": "label files whose image is missing",
        "csv/c.jpg": "in the split 'dev', which neither trains nor scores",
    }
    assert unused("voc", "yolo", "csv") == wanted
    with mock.patch("frcnn_cli.workflows.train._train", side_effect=FrcnnError("planned")):
        said = frcnn("train", "--dataset", "voc", "--dataset", "yolo", "--dataset", "csv").err
    assert "planned" in said and all(path in said and why in said for path, why in wanted.items())


def test_strays_of_another_format_are_named_and_rivals_refused():
    write("set/classes.txt", "cat\ndog")
    for number in range(6):
        photo(f"set/{number}.jpg"), yolo_file(f"set/{number}.txt", CAT_BOX)
    photo("set/stray.jpg"), voc_file("set/stray.xml", DOG_BOX)
    assert load() == {f"set/{number}.jpg": CAT_BOX for number in range(6)}
    assert unused().keys() == {"set/stray.jpg", "set/stray.xml"}
    for number in range(3):
        photo(f"set/more/{number}.jpg"), voc_file(f"set/more/{number}.xml", DOG_BOX)
    with pytest.raises(FrcnnError, match=r"Choose with --dataset yolo:.* or --dataset voc:"):
        load()
    both = check_dataset(["yolo:set", "voc:set"])
    assert both.boxes == {"cat": {"all": 6}, "dog": {"all": 4}} and both.images == {"all": 10}
    assert not both.unused


def test_formats_that_disagree_on_the_same_images_are_refused():
    photo("set/a.jpg"), voc_file("set/a.xml", CAT_BOX), csv_file("set/a.csv", {"a.jpg": CAT_BOX})
    assert unused() == {"set/a.csv": "csv labels, where the set's are voc"}
    csv_file("set/a.csv", {"a.jpg": CAT_BOX + DOG_BOX})
    with pytest.raises(FrcnnError, match="differ for 1 image"):
        load()


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["covid_test", "mask"], {"all"}),
        (["car", "train"], {"all"}),
        (["test_01", "test_02"], {"all"}),
        (["covid_test", "covid_train"], {"train", "test"}),
        (["train2017", "val_images"], {"train", "val"}),
        (["train/covid_test", "test/train", "test/car"], {"train", "test"}),
    ],
)
def test_only_a_split_s_name_makes_a_split(folders, splits):
    for folder in folders:
        photo(f"set/{folder}/a.jpg"), voc_file(f"set/{folder}/a.xml", CAT_BOX)
    report = check_dataset("set")
    assert report.images.keys() == splits and sum(report.images.values()) == len(folders)


def test_several_sets_match_their_classes_by_name():
    photo("a/1.jpg"), voc_file("a/1.xml", [("Dog", (1, 1, 30, 30)), ("sofa", (1, 1, 9, 9))])
    photo("b/1.jpg"), write("b/1.txt", "0 .5 .5 .2 .2\n1 .5 .5 .2 .2")
    write("b/classes.txt", "couch\ndog\nemu")
    dataset = open_collection(["a", "b"]).training_images()
    assert dataset.classes == ("Dog", "sofa", "emu") and dataset.box_counts().tolist() == [2, 2, 0]
    assert len(set(dataset.ids)) == 2


@pytest.mark.parametrize("label_format", ["voc", "yolo"])
def test_our_own_output_is_no_data_unless_it_is_named(frcnn, label_format):
    write("set/classes.txt", "cat\ndog")
    photo("set/a.png"), yolo_file("set/a.txt", DOG_BOX)
    Path("set/b.jpg").write_bytes(CAT.read_bytes())
    write("set/b.txt", "")
    before = load()
    assert frcnn("detect", "set", "--out", "set", "--crops", "--format", label_format).code == 0
    assert load() == before
    assert unused()["set/a.jpg"] == "written by frcnn"
    named = load("set/model-labelled-1")
    assert "cat" in [name for objects in named.values() for name, _ in objects]


@pytest.mark.parametrize(
    "row",
    [
        "0 .25 .5 .3 .5 .2 .4 2 .3 .6 2",
        "0 .25 .5 .3 .5 .2 .4 1",
        "0 .25 .5 .3 .5 0.91 17",
        "0 .25 .5 .3 .5 0.91 1",
        "0 .25 .5 .3 .5 0.91",
        "0 .1 .25 .4 .25 .4 .75 .1 .75",
    ],
)
def test_rows_with_more_than_a_box(row):
    photo("set/a.jpg"), write("set/a.txt", row), write("set/classes.txt", "cat")
    assert load() == {"set/a.jpg": CAT_BOX}


def test_keypoints_with_no_visibility_need_a_word():
    photo("set/a.jpg"), write("set/a.txt", "0 .8 .7 .2 .3 .75 .6 .85 .8")
    with pytest.raises(FrcnnError, match=r"poses or outlines.*kpt_shape"):
        load()
    write("set/data.yaml", "names: [cat]\nkpt_shape: [2, 2]")
    assert load() == {"set/a.jpg": [("cat", (70, 44, 90, 68))]}


def test_coco_boxes_in_fractions_are_named():
    photo("set/a.jpg"), coco_file("set/a.json", {"a.jpg": [("cat", (0.1, 0.2, 0.5, 0.6))]})
    with pytest.raises(FrcnnError, match="fractions of the image"):
        load()


@pytest.mark.parametrize("growth", [(4, 4), (0.5, 0.5), (4, 2)])
def test_boxes_follow_photos_that_were_resized_after_labelling(growth):
    def labelled(objects):
        return [(name, [v * growth[at % 2] for at, v in enumerate(box)]) for name, box in objects]

    wanted = {"set/a.jpg": CAT_BOX, "set/b.jpg": DOG_BOX}
    for path, objects in wanted.items():
        voc_file(
            photo(path).with_suffix(".xml"), labelled(objects), (100 * growth[0], 80 * growth[1])
        )
    assert load() == wanted
    assert "resized after labelling (2)" in check_dataset("set").repairs[0]


def test_a_wrong_size_leaves_fitting_boxes_alone():
    photo("set/a.jpg"), voc_file("set/a.xml", CAT_BOX + DOG_BOX, (200, 160))
    assert load() == {"set/a.jpg": CAT_BOX + DOG_BOX}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"images": [], "x": ' + "[" * 5000 + "]" * 5000 + "}", "a.json"),
        ("data.yaml", "names: " + "[" * 600 + "]" * 600, "data.yaml"),
        ("a.json", '{"images": [{"id": 1, "width": "NaN", "height": 1}]}', r"images\[0\].width"),
    ],
)
def test_hopeless_files_get_a_message(name, text, message):
    write(f"set/{name}", text)
    with pytest.raises(FrcnnError, match=message):
        load()


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("{}/frame.jpg", "{}/frame.xml"),
        ("{}/shots/frame.jpg", "{}/boxes/frame.xml"),
        ("{}/frame.jpg", None),
    ],
)
def test_namesakes_in_many_folders_take_linear_work(image, label):
    count, picture = 300, photo("one.jpg").read_bytes()
    names = [image.format(f"clip{number}") for number in range(count)]
    for number, name in enumerate(names):
        write(f"set/{name}", "").write_bytes(picture)
        if label:
            voc_file("set/" + label.format(f"clip{number}"), CAT_BOX)
    if not label:
        coco_file("set/a.json", {f"/mnt/{name}": CAT_BOX for name in names})
    with mock.patch.object(index, "signature", wraps=index.signature) as looked_at:
        assert load() == {f"set/{name}": CAT_BOX for name in names}
    assert looked_at.call_count < 30 * count


def test_a_parent_category_is_no_class_but_an_empty_one_is():
    photo("set/a.jpg")
    categories = [{"id": 0, "name": "pets"}] + [
        {"id": id, "name": name, "supercategory": "pets"} for id, name in ((4, "emu"), (7, "cat"))
    ]
    box = {"image_id": 1, "category_id": 7, "bbox": [1, 1, 9, 9]}
    save_json(
        Path("set/a.json"),
        {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "annotations": [box],
            "categories": categories,
        },
    )
    assert open_source("set").load("all").classes == ("emu", "cat")
