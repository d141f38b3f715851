import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from frcnn_cli import Detections, draw
from frcnn_cli.data.media.marks import MARK, is_our_picture
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.output.crops import class_folders
from frcnn_cli.output.drawing import contact_sheet
from frcnn_cli.output.plots import bar_chart
from tests.helpers import ASTRONAUT, CAT, save_image, save_json

AGAIN = ("--out", "out", "--skip-done", "--json")


def put(photo, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(photo, path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command", [("detect", "--skip-done", "--crops"), ("selective-search", "--hierarchy")]
)
def test_namesakes_from_two_days_give_two_results(frcnn, tmp_path, monkeypatch, command):
    seen = []
    for day, photo in (("day1", CAT), ("day2", ASTRONAUT), ("day1", CAT)):
        monkeypatch.chdir(Path(put(photo, tmp_path / day / "IMG_1.jpg")).parent)
        outcome = frcnn(*command, ".", "--out", "../res")
        assert outcome.code == 0 and ("longer name" in outcome.err) == (day == "day2")
        seen.append(contents("../res"))
    assert seen[0].items() < seen[1].items() and seen[1] == seen[2]
    assert sorted(path.name for path in seen[2] if path.suffix == ".json") == [
        "IMG_1-jpg.json",
        "IMG_1.json",
    ]


def test_skip_done_follows_the_content_of_the_image(frcnn):
    frcnn("detect", put(CAT, "a/x.jpg"), *AGAIN)
    os.rename("a", "b")
    assert frcnn("detect", "b", *AGAIN).records == []
    assert json.loads(Path("out/x.json").read_text())["image"] == str(Path("b/x.jpg"))
    os.utime(put(ASTRONAUT, "b/x.jpg"), (0, 0))
    (record,) = frcnn("detect", "b", *AGAIN).records
    assert record["detections"][0]["label"] == "person"


def test_skip_done_follows_the_content_of_the_model(frcnn):
    frcnn("detect", CAT, "--model", put(locate(None).graph, "a.onnx"), *AGAIN)
    assert frcnn("detect", CAT, "--model", put("a.onnx", "b.onnx"), *AGAIN).records == []
    graph = onnx.load("b.onnx")
    graph.doc_string = "trained again"
    onnx.save(graph, "b.onnx")
    assert len(frcnn("detect", CAT, "--model", "b.onnx", *AGAIN).records) == 1


@pytest.mark.parametrize("options", [("--score", 0.4), ("--classes", "dog"), ("--crops",), ()])
def test_skip_done_skips_only_what_would_come_out_the_same(frcnn, options):
    frcnn("detect", CAT, *AGAIN, *(() if options else ("--no-images",)))
    assert len(frcnn("detect", CAT, *AGAIN, *options).records) == 1
    assert frcnn("detect", CAT, *AGAIN, *options).records == []
    max(Path("out").rglob("*.jpg")).unlink()
    assert len(frcnn("detect", CAT, *AGAIN, *options).records) == 1


def test_nothing_of_other_settings_is_left_beside_a_record(frcnn):
    counts = []
    for score in (0.02, 0.5):
        (record,) = frcnn("detect", ASTRONAUT, *AGAIN, "--crops", "--score", score).records
        counts.append(len(record["detections"]))
        assert len(contents("out/crops")) == counts[-1]
    assert counts[0] > counts[1]
    frcnn("detect", ASTRONAUT, *AGAIN, "--no-images", "--score", 0.9)
    assert set(contents("out")) == {Path("out/astronaut.json"), Path("out/counts.csv")}


def test_our_own_picture_is_not_replaced_while_it_is_an_input(frcnn):
    frcnn("detect", put(CAT, "out/x.png"), "--out", "out", "--crops")
    before = contents("out")
    inputs = ("out/x.png", "out/x.jpg", "out/crops/cat/x-1.jpg")
    assert len(frcnn("detect", *inputs, *AGAIN, "--score", 1).records) == 3
    assert before.items() < contents("out").items()


def test_results_with_no_digest_are_neither_trusted_nor_replaced(frcnn, tmp_path):
    old = {"image": str(CAT), "model": "voc-compact", "width": 9, "height": 9, "detections": []}
    save_json(tmp_path / "out/cat.json", old)
    Image.new("RGB", (9, 9)).save("out/cat.jpg", comment=MARK)
    before = contents("out")
    assert len(frcnn("detect", CAT, *AGAIN).records) == 1
    assert frcnn("detect", CAT, *AGAIN).records == []
    assert before.items() < contents("out").items()


def test_every_class_has_a_crops_folder_of_its_own():
    classes = ("cat", "A+", "A*", "A?", "a+", "..", "a/b", "x" * 70 + "1", "x" * 70 + "2", "写真")
    folders = class_folders(classes)
    assert len({name.casefold() for name in folders}) == len(classes)
    assert (folders[0], folders[-1]) == ("cat", "写真") and not set("./*?") & set("".join(folders))


@pytest.mark.parametrize("size", [(3, 70_000), (70_000, 3)])
def test_a_strip_too_long_for_jpeg_is_saved_as_png(frcnn, tmp_path, size):
    assert frcnn("detect", save_image(tmp_path / "a.png", size), "--out", ".").code == 0
    assert Image.open("a-png.png").size == size and is_our_picture("a-png.png")
    assert not is_our_picture("a.png")


def test_folders_pass_over_our_output_wherever_it_went(frcnn):
    put(CAT, "set/cat.jpg")
    frcnn("detect", "set", "--out", "set/first", "--crops", "--format", "voc")
    contact_sheet([Image.open(CAT)]).save("set/sheet.jpg")
    Path("set/chart.png").write_bytes(bar_chart("title", {"a": 1}))
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), (), 451, 300)
    draw(CAT, nothing).save("set/drawn.jpg")
    for source in ("set", "set/**/*.*g"):
        outcome = frcnn("detect", source, "--json")
        assert len(outcome.records) == 1 and "6 files that frcnn wrote" in outcome.err
    assert (
        len(frcnn("detect", "set/first/model-labelled-1", "set/sheet.jpg", "--json").records) == 2
    )


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_interrupted_labels_never_look_whole(stop):
    for number in range(60):
        put(CAT, f"photos/{number}.jpg")
    words = ["detect", "photos", "--out", "out", "--format", "yolo", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "frcnn_cli", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode and not list(Path("out").glob("model-labelled*"))
    left = list(Path("out").rglob("*.partial"))
    assert bool(left) == (stop == "SIGKILL")
    for folder in filter(Path.is_dir, left):
        with pytest.raises(FrcnnError):
            open_source(str(folder))
