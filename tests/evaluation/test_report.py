import json
import re
from pathlib import Path

import numpy as np
import pytest

from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.analysis import find_errors
from frcnn_cli.evaluation.recall import ranked_boxes, recall_score
from frcnn_cli.evaluation.results import RESULT
from frcnn_cli.evaluation.thresholds import ThresholdCurve
from frcnn_cli.evaluation.voc_ap import voc_matches
from frcnn_cli.workflows.evaluate import evaluate
from tests.helpers import CAT, save_image, save_json, save_voc, voc_object

HOSTILE = "<script>$\\x{$写真"


@pytest.fixture
def scene(tmp_path):
    """Four objects in a row, the last of another class; one detection of each kind."""
    save_image(tmp_path / "set/a.jpg", (500, 100))
    names = ["a"] * 3 + ["b" + HOSTILE.replace("<", "&lt;")]
    boxes = [(100 * n + 1, 1, 100 * n + 50, 50) for n in range(4)]
    save_voc(tmp_path / "set/a.xml", *map(voc_object, names, boxes))
    rows = [
        (0, 0, (x, 0, x + 50, 50), 0.9 - rank / 10) for rank, x in enumerate([0, 2, 130, 300, 420])
    ]
    return open_source("set").load("all"), np.array(rows, dtype=RESULT)


def test_each_error_gets_its_cause(scene):
    errors = find_errors(voc_matches(*scene))
    assert errors.by_cause == {
        "class": 1,
        "location": 1,
        "duplicate": 1,
        "background": 1,
        "missed": 3,
    }
    assert errors.confusion.tolist() == [[1, 0, 2], [1, 0, 0], [3, 0, 0]]
    curve = ThresholdCurve.of(voc_matches(*scene).by_class().values())
    assert (curve.for_best_f1(), curve.f1.max()) == pytest.approx((0.9, 2 / 5))


def test_recall_grows_with_the_proposals(scene):
    stats = recall_score(scene[0], ranked_boxes(scene[1], 1)).stats
    assert (stats["top 1"], stats["top 2"], stats["top 5"], stats["IoU 0.95"]) == (
        0.25,
        0.25,
        0.5,
        0.5,
    )


def test_the_page_stands_alone_and_keeps_names_inert(frcnn, scene, tmp_path):
    found = [{"label": "a", "score": row["score"], "box": row["box"].tolist()} for row in scene[1]]
    save_json(tmp_path / "found.json", {"image": "a.jpg", "detections": found})
    assert frcnn("eval", "--detections", "found.json", "--dataset", "set", "--report").code == 0
    page = Path("runs/eval-1/report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "--score 0.9" in page
    assert re.findall('src="(.{10})', page) == ["data:image"] * 6
    assert len(list(Path("runs/eval-1").glob("*.png"))) == 5


def test_a_model_s_proposals_and_results(frcnn, tmp_path):
    box = {"image_id": 70, "category_id": 17, "bbox": [0, 0, 420, 300]}
    labels = {"images": [{"id": 70, "file_name": str(CAT)}], "annotations": [box]}
    save_json(tmp_path / "set.json", labels | {"categories": [{"id": 17, "name": "cat"}]})
    options = ("eval", "--dataset", "set.json", "--json", "--out", "out")
    assert frcnn(*options, "--metric", "recall").records[0]["map"] == 1
    assert Path("out/recall-iou.png").exists() and Path("out/recall-proposals.png").exists()
    direct = frcnn(*options, "--save-results").records
    best = json.loads(Path("out/results.json").read_text())[0]
    assert (best["image_id"], best["category_id"]) == (70, 17)
    assert frcnn(*options, "--detections", "out/results.json").records == direct


def report_on(tmp_path, objects, detections):
    """Of one image, in a set that also has dogs. Each box is given by its place in a row."""

    def box(place):
        return [20 * place, 0, 20 * place + 10, 10]

    labels = [voc_object(name, np.add(box(place), [1, 1, 0, 0])) for name, place in objects]
    save_image(tmp_path / "set/test/a.jpg", (900, 20))
    save_voc(tmp_path / "set/test/a.xml", *labels)
    save_image(tmp_path / "set/train/b.jpg")
    save_voc(tmp_path / "set/train/b.xml", voc_object("dog", (1, 1, 9, 9)))
    found = [
        {"label": name, "box": box(place), "score": score} for name, place, score in detections
    ]
    save_json(tmp_path / "found.json", {"image": "set/test/a.jpg", "detections": found})
    result = evaluate(detections="found.json", dataset="set", report=True, save_results=True)
    return result, re.sub(r"(<[^>]*>)+", " ", result.report_path.read_text(encoding="utf-8"))


def test_detections_of_a_class_with_no_object_here_are_errors_and_are_saved(tmp_path):
    dogs = [("dog", place, 0.99) for place in range(1, 21)]
    result, text = report_on(tmp_path, [("cat", 0)], [("cat", 0, 0.9), *dogs])
    assert result.per_class == {"cat": 1} and result.map == 1
    assert f"The best F1, {2 / 22:.3f}" in text and "background 20 " in text
    assert "dog 0 20 0 0.000 - " in text and "cat 1 1 1 1.000 1.000 " in text
    assert len(json.loads(result.results_path.read_text())) == 21


def test_classes_that_the_set_does_not_know_are_named_and_saved(tmp_path, capsys):
    found = [("cat", 0, 0.9), ("okapi", 1, 0.8), ("okapi", 2, 0.1)]
    result, text = report_on(tmp_path, [("cat", 0)], found)
    note = "2 detections of classes that the dataset does not label: okapi (2)"
    assert note in text and note in capsys.readouterr().err and "The best F1, 1.000" in text
    assert evaluate(detections=result.results_path, dataset="set").map == 1
    assert note in capsys.readouterr().err


def test_the_best_threshold_says_which_classes_it_fails(tmp_path):
    cats, birds = [("cat", n) for n in range(10)], [("bird", n) for n in range(10, 12)]
    found = [(*cat, 0.9) for cat in cats] + [(*bird, 0.1) for bird in birds]
    _, text = report_on(tmp_path, cats + birds, found + [("cat", n, 0.5) for n in range(20, 40)])
    assert "But --score 0.9 finds none of the 2 objects of bird." in text
    assert "bird 2 0 0 - 0.000 0.1 " in text


def test_the_threshold_shown_keeps_the_detections_that_were_counted(tmp_path):
    _, text = report_on(tmp_path, [("cat", 0)], [("cat", 0, 0.99987), ("cat", 1, 0.9996)])
    assert "--score 0.9998:" in text


@pytest.mark.parametrize("found", [[], [("cat", 1, 0.9)]])
def test_no_threshold_is_recommended_where_none_finds_an_object(tmp_path, found):
    result, text = report_on(tmp_path, [("cat", 0)], found)
    assert result.map == 0 and "No threshold finds an object" in text
