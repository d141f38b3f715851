import csv
import json
import tracemalloc
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pytest

from frcnn_cli import Detections, Detector, FrameDetections, FrcnnError, LineCounter, detect
from frcnn_cli.frames import TRACK_IDS
from frcnn_cli.inference.suppression import suppress
from frcnn_cli.inference.tracking import Tracker
from tests.cli.test_detect_video import save_video
from tests.video.scenes import CLASSES, CROSSINGS, FRAMES, LANES, LINE, scene

TYPED_LINE = ",".join(map(str, LINE))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return save_video(tmp_path_factory.mktemp("clip") / "road.mp4", list(scene()))


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def frame_of(boxes, number=0, **more):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    scores, kinds = np.full(len(boxes), 0.9), np.zeros(len(boxes), int)
    return FrameDetections(
        boxes, scores, kinds, CLASSES, 200, 100, frame=number, time=number / 25, **more
    )


@pytest.mark.parametrize("stride", [1, 3, 7])
def test_known_crossings_are_counted_exactly(frcnn, stand_in, clip, stride):
    outcome = frcnn(
        "detect", clip, "--line", TYPED_LINE, "--stride", stride, "--out", "out", "--no-images"
    )
    rows = rows_of("out/crossings.csv")
    assert list(rows[0]) == ["video", "frame", "time", "track_id", "label", "direction"]
    assert Counter((row["label"], row["direction"]) for row in rows) == CROSSINGS
    records = list(map(json.loads, Path("out/road.jsonl").read_text().splitlines()))
    assert [record["frame"] for record in records] == list(range(0, FRAMES, stride))
    lanes = {
        (each["box"][0] // 60, each["track_id"], each["label"])
        for r in records
        for each in r["detections"]
    }
    assert "boat" not in {label for *_, label in lanes}
    # In longer steps, a square that reverses at once is taken for another.
    assert len(lanes) == LANES or stride > 3
    counts = rows_of("out/counts.csv")
    assert [int(row["car"]) + int(row["person"]) for row in counts] == [
        len(r["detections"]) for r in records
    ]
    assert outcome.out.splitlines()[2].split() == [
        "car",
        str(len(records)),
        "5",
        str(len(lanes) - 1),
        "3",
        "1",
    ]


def test_python_counts_what_the_command_does(stand_in, clip):
    result, counter = detect(clip, line=LINE, images=False), LineCounter(LINE)
    crossings = [
        each for found in Detector().stream(clip, track=True) for each in counter.update(found)
    ]
    assert [list(map(str, each)) for each in crossings] == [
        list(row.values())[1:] for row in rows_of(result.crossings_path)
    ]
    assert result.totals.crossings["down"]["car"] == counter.totals["car", "down"] == 3
    assert result.totals.tracks == {"car": 5, "person": 1}
    from_arrays = list(Detector().stream(scene(), track=True, stride=2))
    assert from_arrays[-1].frame == 98 and from_arrays[-1].track_ids.max() == LANES


def test_skip_done_counts_again_and_knows_the_new_options(stand_in, clip):
    options = {"out": "out", "skip_done": True, "line": LINE, "stride": 10, "format": "csv"}
    tables = [
        detect(clip, **options).crossings_path.read_text(),
        Path("out/counts.csv").read_text(),
    ]
    again = detect(clip, **options)
    assert (again.saved, again.skipped) == (0, 10)
    assert [again.crossings_path.read_text(), again.counts_path.read_text()] == tables
    assert (again.labels_path / "images/road-frame90.jpg").exists()
    changes = {
        "line": (0, 0.4, 1, 0.4),
        "stride": 20,
        "labels": False,
        "line_width": 4,
        "iou": 0.3,
        "across_classes": False,
    }
    for name, value in changes.items():
        options |= {name: value, "format": None}
        assert detect(clip, **options).skipped == 0, name


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize(
    ("line", "step", "direction"),
    [((100, 0, 100, 100), (9, 0), "right"), ((90, 0, 110, 100), (-9, 0), "left"),
     ((0, 0.5, 1, 0.5), (0, 7), "down"), ((0, 10, 200, 90), (3, -7), "up")],
)  # fmt: skip
def test_a_direction_is_named_as_seen_whichever_end_comes_first(line, step, direction, flipped):
    counter = LineCounter(line[2:] + line[:2] if flipped else line)
    for number in range(10):
        box = np.array([90, 40, 110, 60]) + np.tile(step, 2) * (number - 4.5)
        for crossing in counter.update(frame_of(box, number, extras={TRACK_IDS: np.array([1])})):
            assert crossing.frame == 5
    assert counter.totals == {("car", direction): 1}


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [("--line 1,2,3", 2, "X1,Y1,X2,Y2"), ("--line 5,5,5,5", 2, "different ends"),
     ("--line 0,nan,1,1", 2, "X1,Y1"), ("--line 0,900,300,900", 1, "360x240"),
     ("--rank", 2, "for photos"), ("--live", 2, "for a camera"),
     ("--line-width 999", 2, "0 to 100")],
)  # fmt: skip
def test_a_wrong_option_names_its_cause(frcnn, stand_in, clip, words, code, cause):
    outcome = frcnn("detect", clip, *words.split(), "--out", "out")
    assert outcome.code == code and cause in outcome.err and not list(Path().glob("out/*"))


def test_counting_needs_tracks(stand_in, clip):
    with pytest.raises(FrcnnError, match="track=True"):
        LineCounter(LINE).update(next(Detector().stream(clip)))


def test_one_object_has_one_class_and_a_rider_stays():
    boxes = np.array([[0, 0, 99, 50], [1, 0, 99, 51], [200, 40, 300, 140], [220, 0, 275, 120]])
    found = Detections(
        boxes,
        np.array([0.9, 0.8, 0.7, 0.6]),
        np.arange(4),
        ("car", "boat", "horse", "person"),
        300,
        140,
    )
    assert suppress(found).labels == ["car", "horse", "person"]


def test_suppression_is_torchvision_s():
    import torch
    from torchvision.ops import batched_nms, nms

    from tests.helpers import random_boxes

    boxes, scores, kinds = random_boxes(600), torch.linspace(1, 0, 600), torch.arange(600) % 3
    found = Detections(boxes.numpy(), scores.numpy(), kinds.numpy(), CLASSES, 130, 130)
    assert suppress(found, 0.4, 0.4).scores.tolist() == scores[nms(boxes, scores, 0.4)].tolist()
    assert (
        suppress(found, 0.4, 1).scores.tolist()
        == scores[batched_nms(boxes, scores, kinds, 0.4)].tolist()
    )


def test_a_metric_s_threshold_keeps_every_class(stand_in):
    image = next(scene())
    assert Detector()(image).labels.count("boat") == 1
    assert Detector(score=0.01)(image).labels.count("boat") == 5
    assert Detector(across_classes=False)(image).labels.count("boat") == 5


def test_tracking_and_counting_forget_what_has_gone():
    def passers_by():
        for number in range(0, 60_000, 25):
            yield frame_of([10, number // 25 % 8 * 10, 50, number // 25 % 8 * 10 + 30], number)

    counter, sizes = LineCounter((0, 50, 200, 50)), []
    tracemalloc.start()
    for found in Tracker(1).follow(passers_by(), 0.5):
        counter.update(found)
        if found.frame in (20_000, 59_000):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert counter.totals["car", "down"] == 300 and sizes[1] - sizes[0] < 20_000


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("a.mp4", "aac", 44_100), ("a.mkv", "pcm_s16le", 8000), ("a.ts", "mp2", 48_000)],
)
def test_the_sound_is_kept_and_in_step(frcnn, stand_in, name, codec, rate):
    seconds = np.arange(2 * rate) / rate
    beep = (np.sin(2 * np.pi * 440 * seconds) * 0.5 * (seconds > 1)).astype(np.float32)
    with av.open(name, "w") as file:
        picture = file.add_stream("libx264", 10, width=64, height=48)
        audio = file.add_stream(codec, rate, layout="mono")
        samples = av.AudioFrame.from_ndarray(beep[None], "fltp", "mono")
        samples.sample_rate, samples.pts = rate, 0
        file.mux(audio.encode(samples) + audio.encode())
        for _ in range(20):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))))
        file.mux(picture.encode())
    assert frcnn("detect", name, "--out", "out", "--stride", 3).code == 0
    with av.open("out/a.mp4") as file:
        heard = np.hstack([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert len(heard) / 48_000 == pytest.approx(2, abs=0.1)
    assert np.argmax(np.abs(heard) > 0.2) / 48_000 == pytest.approx(1, abs=0.06)
    assert np.abs(np.fft.rfft(heard[-48_000:])).argmax() == pytest.approx(440, abs=2)
