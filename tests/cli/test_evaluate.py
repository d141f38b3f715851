import json
import shutil
from pathlib import Path

import pytest

from frcnn_cli.errors import UsageError
from frcnn_cli.workflows.evaluate import evaluate
from tests.helpers import (
    ASTRONAUT,
    CAT,
    SHARED,
    needs_shared,
    save_image,
    save_json,
    save_voc,
    voc_object,
)

VOC = SHARED / "voc2007-sample"


@needs_shared
def test_the_coco_sample_results(frcnn):
    folder = SHARED / "coco-eval"
    found = folder / "instances_val2014_fakebbox100_results.json"
    (score,) = frcnn("eval", "--detections", found, "--dataset", folder, "--json").records
    assert list(score["stats"].values()) == pytest.approx(
        [
            0.504581, 0.696973, 0.572982, 0.585626, 0.519400, 0.501398,
            0.386813, 0.593680, 0.595353, 0.639811, 0.566421, 0.564291,
        ],
        abs=1e-6,
    )  # fmt: skip


@needs_shared
@pytest.mark.parametrize(("metric", "wanted"), [("voc07", 0.823020), ("voc12", 0.822084)])
def test_the_voc_sample_results(frcnn, metric, wanted):
    options = ("--dataset", VOC, "--metric", metric, "--json")
    (score,) = frcnn("eval", "--detections", VOC / "detections", *options).records
    assert score["map"] == pytest.approx(wanted, abs=1e-6)
    assert len(score["per_class"]) == 19


@needs_shared
def test_our_own_output_scores_as_the_model_does(frcnn, tmp_path):
    names = (VOC / "VOC2007/ImageSets/Main/test.txt").read_text().split()[:20]
    photos = [VOC / f"VOC2007/JPEGImages/{name}.jpg" for name in names]
    lines = frcnn("detect", *photos, "--score", 0.01, "--no-images", "--out", "found", "--json").out
    (tmp_path / "found.jsonl").write_text(lines)
    options = ("--dataset", VOC, "--limit", 20, "--json")
    direct = frcnn("eval", *options).records[0]["map"]
    assert direct > 0.5
    for saved in ("found", "found.jsonl"):
        (score,) = frcnn("eval", "--detections", saved, *options).records
        assert score["map"] == pytest.approx(direct, abs=1e-6)


def test_classes_match_by_synonym_and_show_as_typed(frcnn, tmp_path):
    save_image(tmp_path / "set/a.jpg")
    box = (1, 1, 50, 50)
    save_voc(tmp_path / "set/a.xml", voc_object("sofa", box), voc_object("[red]写真", box))
    found = [{"label": "Couch", "score": 0.1, "box": [0, 0, 50, 50]}]
    save_json(tmp_path / "a.json", {"image": "elsewhere/a.jpg", "detections": found})
    outcome = frcnn("eval", "--detections", "a.json", "--dataset", "set")
    assert "mAP (voc07): 0.5000" in outcome.out and "[red]写真" in outcome.out


def test_no_class_in_common_is_an_error(frcnn, shapes):
    outcome = frcnn("eval", "--dataset", shapes)
    assert outcome.code == 1 and "none in common" in outcome.err


def test_results_for_other_images_are_an_error(frcnn, shapes, tmp_path):
    save_json(tmp_path / "a.json", {"image": str(CAT), "detections": []})
    outcome = frcnn("eval", "--detections", "a.json", "--dataset", shapes)
    assert outcome.code == 1 and "none of its images" in outcome.err


@pytest.mark.parametrize("options", [(), ("--limit", 3)])
def test_saved_results_of_a_part_score_the_same(frcnn, trained, shapes, options):
    direct = frcnn("eval", "--model", trained, "--json", "--save-results", *options).records
    shutil.move("runs/eval-1/results.json", "moved.json")
    again = frcnn("eval", "--detections", "moved.json", "--dataset", shapes, "--json")
    assert again.records == direct and direct[0]["map"] > 0.5
    assert f"Left out {40 - direct[0]['images']} images of the split" in again.err


def test_python_gets_the_json_s_fields_and_nothing_on_stdout(frcnn, trained, shapes, capsys):
    result = evaluate(trained, dataset=[shapes], split="all", limit=4, save_results=True)
    assert not capsys.readouterr().out and result.results_path == Path("runs/eval-1/results.json")
    (record,) = frcnn("eval", "--model", trained, "--split", "all", "--limit", 4, "--json").records
    assert list(record)[:6] == ["metric", "map", "per_class", "stats", "images", "seen_in_training"]
    assert record == {name: getattr(result, name) for name in record} and result.images == 4


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"metric": "map"}, "--metric takes coco-ap"),
        ({"mode": "slow"}, "--mode takes single"),
        ({"limit": 0}, "--limit takes a whole number"),
        ({"devices": 1.5}, "--devices takes a whole number"),
        ({"dataset": 7}, "--dataset takes a name"),
        ({"detections": "nowhere.json"}, "does not exist"),
        ({"detections": CAT, "model": "voc-compact"}, "not both"),
        ({"detections": CAT, "svd_ranks": (8, 8)}, "scored as they are"),
        ({"detections": CAT, "size": 300}, "scored as they are"),
        ({"detections": CAT, "tile": True}, "scored as they are"),
        ({"score": 50}, "--score takes a number from 0 to 1"),
        ({"min_precision": float("nan")}, "--min-precision takes a number from 0 to 1"),
        ({"metric": "recall", "score": 0.5}, "takes no --tile, --score"),
        ({"metric": "recall", "model": ["a", "b"]}, "of one model"),
        ({"out": CAT}, "--out takes a folder"),
        ({"limt": 3}, "no option 'limt'"),
    ],
)
def test_wrong_calls_from_python_say_why(keywords, complaint):
    with pytest.raises(UsageError, match=complaint):
        evaluate(**keywords)


def test_it_says_how_many_images_were_seen_in_training(frcnn, trained):
    held_out = evaluate(trained)
    assert held_out.seen_in_training == 0 and 0 < held_out.images < 40
    outcome = frcnn("eval", "--model", trained, "--split", "all", "--report", "--out", "out")
    sentence = f"Scored 40 images, {40 - held_out.images} of them seen in training"
    assert sentence in outcome.out and sentence in Path("out/report.html").read_text()


def test_results_held_out_of_a_training_split_are_found_again(trained, shapes):
    shutil.copytree(shapes, "set/train")
    save_image(Path("set/test/other.jpg"))
    save_voc(Path("set/test/other.xml"), voc_object("red", (1, 1, 9, 9)))
    direct = evaluate(trained, dataset="set", split="held-out", save_results=True)
    assert evaluate(detections=direct.results_path, dataset="set").to_dict() == direct.to_dict()


def test_several_sets_with_images_apart_and_renamed_since_detect(frcnn):
    photos = [shutil.copy(each, Path(each.name)) for each in (CAT, ASTRONAUT)]
    assert frcnn("detect", *photos, "--no-images", "--out", "found").code == 0
    Path("photos").mkdir()
    for photo, name in zip(photos, ("first", "second"), strict=True):
        best = json.loads(Path("found", f"{photo.stem}.json").read_text())["detections"][0]
        save_voc(Path(f"{name}-set/{name}.xml"), voc_object(best["label"], best["box"]))
        photo.rename(f"photos/{name}.jpg")
    sets = ("--dataset", "first-set", "--dataset", "second-set", "--images", "photos", "--json")
    direct = frcnn("eval", *sets, "--save-results", "--out", "out")
    assert direct.code == 0, direct.err
    assert direct.records[0]["per_class"] == {"cat": 1, "person": 1}
    assert frcnn("eval", *sets, "--detections", "out/results.json").records == direct.records
    (saved,) = frcnn("eval", *sets, "--detections", "found").records
    assert (saved["map"], saved["images"], saved["seen_in_training"]) == (1, 2, None)
