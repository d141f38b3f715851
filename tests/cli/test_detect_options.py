"""Masks, counts, ranking, and the options that change how objects are found."""

import csv
import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from pycocotools import mask as coco_mask

from frcnn_cli import Detector, FrcnnError, detect
from frcnn_cli.cli.main import app
from frcnn_cli.geometry import box_iou
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions
from frcnn_cli.models.io.zoo import locate
from tests.cli.test_detect_video import PHOTOS, save_video
from tests.helpers import ASTRONAUT, CAT, save_image


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_every_option_is_a_keyword():
    names = {each.name for each in typer.main.get_command(app).commands["detect"].params}
    keywords = {*inspect.signature(detect).parameters, *CheckpointOptions.__annotations__}
    assert names - keywords == {"as_json", "label_format", "no_images", "no_labels"}
    assert {"format", "images", "labels"} < keywords


def test_masks_reach_every_file_and_only_when_asked_for(frcnn):
    options = ("--out", "out", "--skip-done", "--crops", "--json")
    (plain,) = frcnn("detect", CAT, *options).records[0]["detections"]
    (cat,) = frcnn("detect", CAT, *options, "--masks").records[0]["detections"]
    mask = coco_mask.decode(cat.pop("mask")).astype(bool)
    assert cat == plain and 0.3 < mask.mean() < 0.9
    assert (mask == Detector(masks=True)(CAT).masks[0]).all()
    (crop,) = Path("out/crops/cat").iterdir()
    assert (np.asarray(Image.open(crop).getchannel("A")) > 0).sum() == mask.sum()
    change = np.abs(np.asarray(Image.open("out/cat.jpg"), float) - Image.open(CAT)).mean(axis=2)
    assert np.median(change[mask]) > 10 > 3 > np.median(change[~mask])
    again = detect(CAT, out="out", skip_done=True, crops=True, masks=True, format="coco")
    (annotation,) = json.loads((again.labels_path / "annotations.json").read_text())["annotations"]
    assert again.skipped == 1 and annotation["segmentation"]


def test_masks_come_with_tracks_and_tiles(frcnn):
    records = frcnn(
        "detect", save_video("a.mp4", PHOTOS[:2]), "--masks", "--track", "--json"
    ).records
    assert [
        (each["track_id"], each["mask"]["size"]) for r in records for each in r["detections"]
    ] == [(1, [300, 400])] * 2
    canvas = Image.new("RGB", (760, 400), "grey")
    canvas.paste(Image.open(ASTRONAUT).resize((160, 160)), (500, 200))
    ys, xs = Detector(masks=True, tile=True, classes="person")(canvas).masks[0].nonzero()
    assert len(xs) > 4000 and 490 < xs.min() < xs.max() < 670 and 190 < ys.min() < ys.max() < 370


def test_a_model_trained_on_tiles_detects_on_them(stand_in_tiled):
    assert Detector().tile and not Detector(tile=False).tile


@pytest.fixture
def stand_in_tiled(monkeypatch):
    backend = Detector().backend
    object.__setattr__(backend.info, "tile", object())
    monkeypatch.setattr("frcnn_cli.serving.detector.open_backend", lambda *_, **__: backend)


def test_iou_and_size_suit_any_model_that_can_change():
    def most_overlap(found):
        same = found.class_ids[:, None] == found.class_ids
        return np.triu(box_iou(found.boxes[:, None], found.boxes) * same, 1).max()

    graph = locate(None).graph
    assert most_overlap(Detector(graph, score=0, iou=0.1)(ASTRONAUT)) <= 0.1
    changed = Detector(score=0, iou=0.9, size=160, device="cpu", expected_images=1)
    assert changed.backend.info.config.input.short_side == 160
    assert most_overlap(changed(ASTRONAUT)) > 0.7
    for option in ({"iou": 0.9}, {"size": 160}):
        with pytest.raises(FrcnnError, match="use the weights"):
            Detector(graph, **option)


def test_photos_give_counts_and_totals_and_no_table_is_lost(frcnn):
    outcome = frcnn("detect", CAT, ASTRONAUT, "--out", "out", "--no-images")
    assert ["cat", "1", "1"] in map(str.split, outcome.out.splitlines()) and "x1" not in outcome.out
    rows = rows_of("out/counts.csv")
    assert [(row["image"], row["cat"], row["person"]) for row in rows] == [
        (str(CAT), "1", "0"),
        (str(ASTRONAUT), "0", "1"),
    ]
    Path("out/counts-2.csv").write_text("my own\n")
    shutil.copy(CAT, "=1+1.jpg")
    for _ in range(2):
        assert detect("=1+1.jpg", out="out").counts_path == Path("out/counts-3.csv")
    assert rows_of("out/counts.csv") == rows and Path("out/counts-2.csv").read_text() == "my own\n"
    assert rows_of("out/counts-3.csv")[0]["image"] == "'=1+1.jpg"


def test_many_photos_give_only_a_summary(frcnn):
    for number in range(11):
        save_image(Path(f"in/{number}.png"))
    assert frcnn("detect", "in", "--no-images").out.splitlines()[0] == "Nothing found"


def test_doubtful_photos_rank_first_and_their_copies_last(frcnn):
    Path("in").mkdir()
    shutil.copy(CAT, "in/sure.jpg")
    muddle = Image.open(ASTRONAUT).rotate(100)
    muddle.save("in/muddle.jpg")
    muddle.save("in/muddle-again.jpg", quality=60)
    options = ("detect", "in", "--out", "out", "--skip-done", "--no-images")
    frcnn(*options)
    assert "label these first" in frcnn(*options, "--rank").out
    first, second, third = rows = rows_of("out/ranking.csv")
    assert second["image"].endswith("sure.jpg") and third["note"] == f"like {first['image']}"
    assert float(first["doubt"]) >= float(third["doubt"]) > float(second["doubt"])
    assert "3 had been done" in frcnn(*options, "--rank").err and rows_of("out/ranking.csv") == rows
