import json
import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image

from frcnn_cli.data.content.digest import content_digest
from tests.helpers import ASTRONAUT, CAT, save_image


def files_under(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


def test_a_photo_gives_a_table_a_picture_and_json(frcnn, tmp_path):
    outcome = frcnn("detect", CAT)
    assert outcome.code == 0 and "1 cat" in outcome.out
    assert outcome.err.startswith("Model: voc-compact")
    record = json.loads((tmp_path / "runs/detect-1/cat.json").read_text())
    assert record.keys() == {
        "image",
        "digest",
        "settings",
        "width",
        "height",
        "model",
        "detections",
    }
    assert record["digest"] == content_digest(CAT)
    assert record["detections"][0].keys() == {"label", "class_id", "score", "box"}
    assert Image.open("runs/detect-1/cat.jpg").size == (record["width"], record["height"])
    assert frcnn("detect", CAT, "--json").records == [record]


def test_classes_and_score_filter(frcnn):
    cat, astronaut = frcnn("detect", CAT, ASTRONAUT, "--classes", "Person, dog", "--json").records
    assert cat["detections"] == [] and astronaut["detections"][0]["label"] == "person"
    assert frcnn("detect", CAT, "--score", 1, "--json").records[0]["detections"] == []
    outcome = frcnn("detect", CAT, "--classes", "dgo,cat")
    assert outcome.code == 2 and "'dog'" in outcome.err


def test_bad_inputs_are_named_and_the_rest_is_done(frcnn, tmp_path):
    (tmp_path / "empty.jpg").touch()
    outcome = frcnn("detect", "empty.jpg", "absent.jpg", CAT, "--json")
    assert outcome.code == 1 and len(outcome.records) == 1
    assert "empty.jpg" in outcome.err and "absent.jpg" in outcome.err


def test_the_pixel_limit_names_its_option(frcnn):
    outcome = frcnn("detect", CAT, "--max-megapixels", 0.1)
    assert outcome.code == 1 and "0.1 megapixels" in outcome.err and "--max-mega" in outcome.err


@pytest.mark.parametrize("size", [(1, 1), (300, 732), (40, 4000), (4000, 1)])
def test_odd_sizes(frcnn, size, tmp_path):
    (record,) = frcnn("detect", save_image(tmp_path / "a.png", size), "--json").records
    assert (record["width"], record["height"]) == size


def test_nothing_is_overwritten_even_in_the_input_folder(frcnn, tmp_path):
    photos = tmp_path / "photos"
    for name in ("a/x.jpg", "b/x.jpg", "a/x.png"):
        save_image(photos / name)
    (photos / "b/x.json").write_text("my own labels")
    before = files_under(photos)
    assert frcnn("detect", photos, "--out", photos).code == 0
    after = files_under(photos)
    assert before.items() <= after.items() and len(after) == len(before) + 7
    assert len(frcnn("detect", photos, "--out", photos, "--json").records) == 3
    assert files_under(photos) == after


def test_folders_and_patterns_pass_over_runs(frcnn, tmp_path):
    (tmp_path / "[red] 写真").mkdir()
    shutil.copy(CAT, tmp_path / "[red] 写真/a\x1b.JPG")
    for source in (".", ".", "**/*.[jJ][pP][gG]", "[red] 写真/*"):
        assert frcnn("detect", source).out.splitlines()[0] == "[red] 写真/a\\x1b.JPG: 1 cat"
        assert len(frcnn("detect", source, "--json").records) == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_is_never_silently_the_cpu(frcnn):
    outcome = frcnn("detect", CAT, "--device", "cuda")
    assert outcome.code == 1 and "cuda is not available" in outcome.err


@pytest.mark.parametrize(("words", "heavy"), [(["detect", CAT], "torch"), (["--help"], "numpy")])
def test_start_up_avoids_heavy_imports(words, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "frcnn_cli", *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "typer" in imported and heavy not in imported


def test_done_inputs_are_skipped_and_crops_are_saved(frcnn, tmp_path):
    options = ("--out", "out", "--skip-done", "--crops", "--format", "csv", "--json")
    (record,) = frcnn("detect", CAT, *options).records
    x1, _, x2, _ = record["detections"][0]["box"]
    assert Image.open("out/crops/cat/cat-1.jpg").width == pytest.approx(x2 - x1, abs=2)
    assert [r["image"] for r in frcnn("detect", CAT, ASTRONAUT, *options).records] == [
        str(ASTRONAUT)
    ]
    table = (tmp_path / "out/model-labelled-2/labels.csv").read_text()
    assert ",cat," in table and ",person," in table


def test_fifty_megapixels_and_grey(frcnn):
    Image.open(CAT).convert("L").resize((8700, 5800), Image.Resampling.NEAREST).save("large.jpg")
    (record,) = frcnn("detect", "large.jpg", "--json", "--no-images").records
    assert record["width"] == 8700 and record["detections"][0]["label"] == "cat"
