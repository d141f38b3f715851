from pathlib import Path

import pytest

from frcnn_cli import check_dataset, evaluate
from frcnn_cli.data.formats.synsets import name_synsets
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.data.writers import boxes_by_path, photo, voc_file, write
from tests.helpers import save_json

BOX, DOG, SCREEN = (10, 20, 50, 60), "n02084071", "n03211117"
BIRD_CRANE, MACHINE_CRANE = "n02012849", "n03126707"


def add(task, folder, stem, synset, image_folder=None):
    photo(f"ILSVRC/Data/{task}/{image_folder or folder}/{stem}.JPEG")
    if synset:
        voc_file(f"ILSVRC/Annotations/{task}/{folder}/{stem}.xml", [(synset, BOX)])


@pytest.fixture
def localisation():
    for synset in (BIRD_CRANE, MACHINE_CRANE):
        add("CLS-LOC", f"train/{synset}", f"{synset}_1", synset)
        add("CLS-LOC", f"train/{synset}", f"{synset}_2", None)
    add("CLS-LOC", "val", "ILSVRC2012_val_00000001", BIRD_CRANE)
    add("CLS-LOC", "val", "ILSVRC2012_val_00000002", MACHINE_CRANE, f"val/{MACHINE_CRANE}")
    add("CLS-LOC", "test", "ILSVRC2012_test_00000001", None)
    write("ILSVRC/ImageSets/CLS-LOC/val.txt", "ILSVRC2012_val_00000001 1\n")


def test_the_localisation_layout_as_kaggle_gives_it(localisation):
    write("LOC_val_solution.csv", f"ImageId,PredictionString\nx,{BIRD_CRANE} 1 2 3 4\n")
    write("LOC_synset_mapping.txt", f"{BIRD_CRANE} crane\n{MACHINE_CRANE} hoist, crane\n")
    source = open_source(".")
    assert (source.metric, source.test_split) == ("imagenet-loc", "val")
    assert boxes_by_path(source.load("val")) == {
        "ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_00000001.JPEG": [("crane", BOX)],
        f"ILSVRC/Data/CLS-LOC/val/{MACHINE_CRANE}/ILSVRC2012_val_00000002.JPEG": [("hoist", BOX)],
    }
    report = check_dataset(".")
    assert report.images == {"train": 2, "val": 2}
    assert len(report.unused["images with no labels"]) == 3


def test_blacklisted_images_are_left_out_and_named(localisation):
    write("ILSVRC/devkit/data/ILSVRC2015_clsloc_validation_blacklist.txt", "2\r\n36\r\n")
    report = check_dataset("ILSVRC")
    assert report.images["val"] == 1
    left_out = {Path(path).name for path in report.unused["on the devkit's blacklist"]}
    assert left_out == {"ILSVRC2012_val_00000002.JPEG", "ILSVRC2012_val_00000002.xml"}


def test_of_both_tasks_one_is_chosen_and_each_keeps_its_own_images(localisation):
    add("DET", f"train/ILSVRC2013_train/{DOG}", f"{DOG}_7", DOG)
    add("DET", "val", "ILSVRC2012_val_00000001", SCREEN)
    write("ILSVRC/devkit/data/map_det.txt", f"{DOG} 58 dog\n{SCREEN} 188 tv_or_monitor\n")
    with pytest.raises(FrcnnError, match=r"--dataset imagenet-det:.* or --dataset imagenet-loc:"):
        open_source("ILSVRC")
    source = open_source("imagenet-det:ILSVRC")
    assert (source.metric, source.classes) == ("voc12", ("dog", "tv or monitor"))
    assert boxes_by_path(source.load("val")) == {
        "ILSVRC/Data/DET/val/ILSVRC2012_val_00000001.JPEG": [("tv or monitor", BOX)]
    }
    Path("ILSVRC/Data/DET/val/ILSVRC2012_val_00000001.JPEG").unlink()
    with pytest.raises(FrcnnError, match=r"00000001\.JPEG is missing"):
        open_source("imagenet-det:ILSVRC").load("val")


def test_with_no_list_of_names_wordnet_gives_them():
    names = name_synsets([DOG, BIRD_CRANE, "n99999999"], None)
    assert names == ["dog", f"crane ({BIRD_CRANE})", "n99999999"]


def test_saved_guesses_are_scored_by_the_set_s_own_metric(localisation):
    found = [{"label": f"crane ({BIRD_CRANE})", "class_id": 0, "score": 0.3, "box": BOX}]
    for number, path in enumerate(Path("ILSVRC/Data/CLS-LOC/val").rglob("*.JPEG")):
        record = {"image": str(path), "width": 100, "height": 80, "detections": found}
        save_json(Path(f"found/{number}.json"), record)
    result = evaluate(detections="found", dataset="ILSVRC", report=True)
    assert (result.metric, result.map) == ("imagenet-loc", 0.5)
    assert "Top-5 localisation accuracy: 0.500" in result.report_path.read_text()
