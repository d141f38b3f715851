import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from frcnn_cli import Detections, check_dataset
from frcnn_cli.data.sources import open_source
from frcnn_cli.detections import RUN_LENGTHS
from frcnn_cli.masks import MaskPatch, encode
from frcnn_cli.output.label_files import WRITERS, new_label_folder
from tests.helpers import ASTRONAUT, CAT, save_image

CLASSES = ("=cmd()", "unused", 'é, "<b>"')
BOXES = np.array([[10.0, 20, 30, 60], [0, 0, 80, 100]])


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_loads_back_to_the_same_boxes(kind, tmp_path):
    photo = save_image(tmp_path / "turned.jpg", orientation=6)
    found = Detections(BOXES, np.array([0.9, 0.8]), np.array([0, 2]), CLASSES, 80, 100)
    with WRITERS[kind](tmp_path / "set", CLASSES) as writer:
        writer.add(photo, Path("a/x.jpg"), found)
        writer.add(photo, Path("b/x.jpg"), found[:0])
    source = open_source("set")
    dataset = source.load(source.test_split)
    assert source.format == kind and len(dataset) == 2
    assert list(check_dataset("set").images) in (["all"], ["train"])
    assert dataset.path(0).parent.name == "a" and dataset.truth(0).labels == found.labels
    np.testing.assert_allclose(dataset.objects["box"], BOXES, atol=1e-3)
    if kind == "csv":
        assert ",'=cmd()," in Path("set/labels.csv").read_text(encoding="utf-8")
    if kind == "coco":
        assert len(COCO("set/annotations.json").anns) == 2


def with_masks():
    """A ring around a dot, blots with holes, a mask over all the image, and an empty one."""
    distance = np.hypot(*(np.indices((100, 80)) - 35))
    blots = np.kron(np.random.default_rng(0).random((10, 8)) < 0.6, np.ones((10, 10), bool))
    masks = [(distance < 5) | (abs(distance - 22) < 8), blots, distance >= 0, distance < 0]
    runs = np.array([encode(MaskPatch(0, 0, each), (80, 100)) for each in masks], object)
    labels, extras = np.array([0, 0, 2, 2]), {RUN_LENGTHS: runs}
    return Detections(BOXES[[1, 1, 1, 0]], np.ones(4), labels, CLASSES, 80, 100, extras=extras)


@pytest.mark.parametrize("kind", ["coco", "yolo", "labelme", "label-studio"])
def test_masks_load_back_with_their_holes_and_parts(kind, tmp_path):
    found = with_masks()
    with WRITERS[kind](tmp_path / "set", CLASSES) as writer:
        writer.add(save_image(tmp_path / "a.jpg", orientation=6), Path("a #1+%20.jpg"), found)
    loaded = open_source("set").load("all").truth(0)
    assert loaded.labels == found.labels
    np.testing.assert_allclose(loaded.boxes[2:], BOXES[::-1], atol=1e-3)
    for ours, theirs in zip(found.masks[:3], loaded.masks, strict=False):
        assert (ours & theirs).sum() > 0.95 * (ours | theirs).sum()
    if kind == "coco":
        reference = COCO("set/annotations.json")
        assert np.array_equal(reference.annToMask(reference.anns[1]), loaded.masks[0])


def test_label_studio_s_corrections_replace_our_predictions(tmp_path):
    with WRITERS["label-studio"](tmp_path / "set", CLASSES) as writer:
        writer.add(save_image(tmp_path / "a.jpg", (80, 100)), Path("a.jpg"), with_masks())
    (task,) = json.loads(Path("set/tasks.json").read_text())
    results, interface = task["predictions"][0]["result"], ElementTree.parse("set/label-config.xml")
    for result in results:
        control = interface.find(f"*[@name='{result['from_name']}']")
        assert control.tag.lower() == result["type"]
        assert tuple(each.get("value") for each in control) == CLASSES
    export = {"annotations": [{"result": results[:1]}], "predictions": [7], "data": task["data"]}
    Path("set/project-1-at-2027.json").write_text(json.dumps([export]))
    assert open_source("set").load("all").masked.tolist() == [True]


@pytest.mark.parametrize("kind", WRITERS)
def test_detect_s_folder_is_a_dataset_of_clean_images(frcnn, kind):
    assert frcnn("detect", CAT, ASTRONAUT, "--format", kind, "--out", "found").code == 0
    source = open_source(folder := "found/model-labelled-1")
    dataset = source.load(source.test_split)
    assert {dataset.path(n).read_bytes() for n in (0, 1)} == {
        CAT.read_bytes(),
        ASTRONAUT.read_bytes(),
    }
    assert json.loads(frcnn("eval", "--dataset", folder, "--json").out)["map"] > 0.9


def test_labels_keep_the_numbering_of_the_training_set(tmp_path):
    classes, ids = ("bus", "car"), {"yolo": (3, 0), "coco": (0, "7")}
    found = Detections(BOXES, np.array([0.9, 0.8]), np.array([0, 1]), classes, 80, 100)
    for kind in ids:
        with new_label_folder(tmp_path, kind, classes, ids) as writer:
            writer.add(CAT, Path("x.jpg"), found)
    yolo, coco = Path("model-labelled-1"), Path("model-labelled-2/annotations.json")
    assert np.loadtxt(yolo / "labels/x.txt")[:, 0].tolist() == [3, 0]
    assert (yolo / "labels/classes.txt").read_text().split() == ["car", "1", "2", "bus"]
    names = yaml.safe_load((yolo / "data.yaml").read_text())["names"]
    assert names == {0: "car", 1: "1", 2: "2", 3: "bus"}
    written = json.loads(coco.read_text())
    assert written["categories"] == [{"id": 0, "name": "bus"}, {"id": "7", "name": "car"}]
    assert [each["category_id"] for each in written["annotations"]] == [0, "7"]
