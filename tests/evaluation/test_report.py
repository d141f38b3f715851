import json
import re
from pathlib import Path

import numpy as np
import pytest

from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.analysis import find_errors, trace_curves
from frcnn_cli.evaluation.recall import ranked_boxes, recall_score
from frcnn_cli.evaluation.results import RESULT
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
    errors = find_errors(*scene)
    assert errors.by_cause == {
        "class": 1,
        "location": 1,
        "duplicate": 1,
        "background": 1,
        "missed": 3,
    }
    assert errors.confusion.tolist() == [[1, 0, 2], [1, 0, 0], [3, 0, 0]]
    assert trace_curves(*scene).best == pytest.approx((0.9, 2 / 5))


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
