import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from frcnn_cli.data.content.digest import content_digest
from tests.helpers import CAT, save_image, save_json


def test_results_are_written_and_a_bad_file_stops_nothing(frcnn, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    save_image(tmp_path / "turned.jpg", (100, 80), orientation=6)
    outcome = frcnn("selective-search", "bad.jpg", "turned.jpg", "--hierarchy", "--json")
    assert outcome.code == 1 and "bad.jpg" in outcome.err
    wanted = {"image": "turned.jpg", "width": 80, "height": 100, "proposals": [[0, 0, 80, 100]]}
    wanted |= {"mode": "fast", "digest": content_digest("turned.jpg"), "settings": mock.ANY}
    folder = Path("runs/selective-search-1")
    assert outcome.records == [wanted] == [json.loads((folder / "turned.json").read_text())]
    assert (folder / "turned.jpg").exists() and (folder / "hierarchy/turned.jpg").exists()


def test_it_replaces_no_detections(frcnn):
    for command in ("detect", "selective-search", "selective-search"):
        assert frcnn(command, CAT, "--out", "out", "--no-images").code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "cat-jpg.json",
        "cat.json",
        "counts.csv",
    ]
    assert "detections" in Path("out/cat.json").read_text()


@pytest.mark.parametrize(
    ("command", "key"), [("detect", "detections"), ("selective-search", "proposals")]
)
def test_a_user_s_file_of_the_same_shape_is_not_replaced(frcnn, tmp_path, command, key):
    own = {"image": str(CAT), "width": 451, "height": 300, key: []}
    path = save_json(tmp_path / "out/cat.json", own)
    assert frcnn(command, CAT, "--out", "out", "--no-images").code == 0
    assert json.loads(path.read_text()) == own


def test_it_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "frcnn_cli", "selective-search", CAT]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " numba\n" in done.stderr and " torch\n" not in done.stderr


def test_recall_is_the_same_from_the_search_and_from_each_kind_of_file(frcnn, shapes, tmp_path):
    options = ("eval", "--metric", "recall", "--dataset", shapes, "--limit", 9, "--json")
    direct = frcnn(*options, "--proposals", "selective-search", "--save-results", "--out", "out")
    assert direct.records[0]["map"] == 1 and "Model" not in direct.err
    assert Path("out/recall-iou.png").exists()
    records = frcnn("selective-search", shapes, "--out", "found", "--no-images", "--json").records
    coco = [
        {"image_id": Path(each["image"]).stem, "bbox": [x, y, right - x, low - y], "score": -rank}
        for each in records
        for rank, (x, y, right, low) in reversed(list(enumerate(each["proposals"])))
    ]
    lists = save_json(tmp_path / "coco.json", coco), save_json(tmp_path / "list.json", records)
    (tmp_path / "coco.jsonl").write_text("\n".join(map(json.dumps, coco)))
    for saved in ("found", "out/proposals.jsonl", "coco.jsonl", *lists):
        assert frcnn(*options, "--proposals", saved).records == direct.records


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ({"image": "1.png", "proposals": []}, "no proposals for 1 image"),
        ({"image": "0.png", "proposals": [[50, 50, 20, 20]]}, "[x1, y1, x2, y2]"),
        ({"image": "0.png", "proposals": [[1, 2, 3]]}, "not a list of proposals"),
        ({"image": "0.png", "proposals": [], "width": 64, "height": 48}, "in the dataset"),
    ],
)
def test_unusable_proposals_say_why(frcnn, shapes, tmp_path, record, complaint):
    options = ("--metric", "recall", "--dataset", shapes, "--limit", 1)
    outcome = frcnn("eval", *options, "--proposals", save_json(tmp_path / "p.json", record))
    assert outcome.code == 1 and complaint in outcome.err
