"""`detect` in several processes, which on the CPU stand for several GPUs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from frcnn_cli.data.media.video import read_frames
from frcnn_cli.distributed import MERGE_STEP
from tests.cli.test_detect import files_under
from tests.cli.test_detect_video import PAN, save_video
from tests.helpers import ASTRONAUT, CAT, torchrun

OPTIONS = ("in", "absent.jpg", "--out", "out", "--crops", "--format", "coco", "--json")
LABELS = "model-labelled-1/annotations.json"


def detect(*options, launcher=(sys.executable,)):
    command = [*launcher, "-m", "frcnn_cli", "detect", *OPTIONS, "--device", "cpu", *options]
    return subprocess.run(command, capture_output=True, text=True)


def results_in(folder):
    """x264's bytes differ from run to run, so a video stands for its frames' times."""
    times = [frame.seconds for frame in read_frames(folder / "c.mp4")]
    return files_under(folder) | {"c.mp4": times}


def test_several_processes_write_and_print_what_one_does(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Threads change the rounding.
    (photos := Path("in")).mkdir()
    # Namesakes that fall to different processes, a bad file, and a video of several exchanges.
    for name, photo in {"a.jpeg": CAT, "a.jpg": ASTRONAUT, "d.jpg": CAT, "e.jpg": CAT}.items():
        shutil.copy(photo, photos / name)
    (photos / "b.jpg").write_text("no picture")
    save_video(photos / "c.mp4", PAN[: MERGE_STEP + 2])

    one, wanted = detect(), results_in(out := Path("out"))
    assert one.returncode == 1 and len(one.stdout.splitlines()) == MERGE_STEP + 6
    labels = json.loads(wanted[LABELS])
    assert len(labels["images"]) == MERGE_STEP + 6 and labels["annotations"]

    shutil.rmtree(out)
    spawned = detect("--devices", "2")
    assert (spawned.returncode, spawned.stdout, spawned.stderr) == (1, one.stdout, one.stderr)
    assert results_in(out) == wanted

    shutil.rmtree(out / "model-labelled-1")
    for name in ("c.jsonl", "d.json"):
        (out / name).unlink()
    resumed = detect("--skip-done", launcher=torchrun(2))
    redone = [line for line in one.stdout.splitlines() if "c.mp4" in line or "d.jpg" in line]
    assert resumed.stdout.splitlines() == redone and resumed.stderr.count("3 had been done") == 1
    # Labels made from stored records are rounded twice, so a last digit may differ.
    again = results_in(out)
    assert json.loads(again[LABELS])["images"] == labels["images"]
    assert resumed.returncode == 1 and again | {LABELS: wanted[LABELS]} == wanted


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGTERM")
def test_stopping_the_command_stops_its_processes():
    (photos := Path("in")).mkdir()
    for number in range(400):
        (photos / f"{number}.jpg").symlink_to(CAT)
    command = [sys.executable, "-m", "frcnn_cli", "detect", *OPTIONS, "--devices", "2"]
    in_background = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command, "--device", "cpu"]
    with subprocess.Popen(in_background, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.terminate()
        # Its processes can get no further than the pipe holds until this reads it.
        running.wait(60)
        printed = running.stdout.readlines()
    assert running.returncode == 130 and len(printed) < 399 and not list(Path("out").glob(".*"))


def test_a_wrong_option_is_said_once(frcnn):
    outcome = frcnn("detect", CAT, "--classes", "dgo", "--devices", 2, "--device", "cpu")
    assert outcome.code == 2 and outcome.err.count("'dog'") == 1 and not Path("runs").exists()
