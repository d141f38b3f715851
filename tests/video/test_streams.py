import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import av
import pytest

from frcnn_cli import Detector, FrcnnError
from frcnn_cli.data.media.addresses import is_stream, public_name
from frcnn_cli.data.media.streams import Stream
from frcnn_cli.data.media.video import read_frames
from tests.cli.test_detect_video import PAN, save_video
from tests.helpers import CAT
from tests.video.cameras import LOGIN, broadcast, network_camera

SECRETS = ("hunter2", "admin", "t0ken", "k3y")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def assert_no_secret(*texts):
    files = [path for path in Path().rglob("*") if path.is_file()]
    everything = "".join([*texts, *map(str, files), *(f.read_text("latin-1") for f in files)])
    assert not [secret for secret in SECRETS if secret in everything]


@contextmanager
def piped(monkeypatch, produce):
    reading, writing = os.pipe()

    def feed():
        with suppress(OSError, av.FFmpegError), open(writing, "wb", buffering=0) as file:
            produce(file)

    threading.Thread(target=feed, daemon=True).start()
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://admin:hunter2@cam.local:554/live?token=t0ken", "rtsp://cam.local:554"),
        ("RTSP://admin:hun@ter2@10.0.0.2/user=admin&password=hunter2", "rtsp://10.0.0.2"),
        ("rtsp://admin:12/hunter2@cam/", "rtsp://..."),
        ("http://cam/a?token=x@t0ken", "http://..."),
        ("rtmp://[::1]/app/k3y", "rtmp://[::1]"),
        ("srt://cam:9000?passphrase=hunter2", "srt://cam:9000"),
        ("rtsp://admin:hunter2", "rtsp://..."),
        ("rtsp:/admin:hunter2@cam", "rtsp://cam"),
        ("admin:hunter2@cam/live", "an address"),
        ("2", "camera:2"),
    ],
)
def test_a_stream_s_name_holds_no_secret(address, name):
    assert is_stream(address) and public_name(address) == name


def test_files_are_no_streams():
    Path("0").touch()
    assert not any(map(is_stream, ["0", r"C:\shots\a@2x.png", "C:/a.mp4", "a@b.jpg", Path("-")]))


@pytest.mark.parametrize(
    "form", ["rtsp://{}/k3y?token=t0ken", "http://{}/k3y.ts?token=t0ken", "http://{}/k3y.mjpg"]
)
def test_a_lost_camera_is_found_again_and_its_password_goes_nowhere(frcnn, stand_in, caplog, form):
    caplog.set_level(logging.DEBUG)
    with network_camera(8, 8) as host:
        address = form.format(f"{LOGIN}@{host}")
        outcome = frcnn(
            "detect", address, "--line", "0,0.5,1,0.5", "--reconnect", 0.5, "--json", "--out", "out"
        )
    assert outcome.code == 1 and "is back" in outcome.err and "did not come back" in outcome.err
    times = [record["time"] for record in outcome.records]
    assert 8 < len(times) <= 16 and times == sorted(set(times))
    assert outcome.records[0]["image"] == f"{form[:4]}://{host}"
    assert len(list(read_frames(Path("out/stream.mp4")))) == len(times)
    assert len(Path("out/counts.csv").read_text().splitlines()) == len(times) + 1
    assert_no_secret(outcome.out, outcome.err, caplog.text)


@pytest.mark.parametrize(
    "words",
    [
        "detect rtsp://admin:k3y@{}/", "detect http://admin:k3y@{}/?t0ken", "detect ftp://admin:k3y@{}/",
        "detect rtsp://admin:k3y@{}/ a.jpg", "detect a.jpg --model http://admin:k3y@{}/",
        "selective-search rtsp://admin:k3y@{}/?t0ken",
    ],
)  # fmt: skip
def test_no_failure_tells_a_secret(frcnn, stand_in, words):
    with network_camera(1) as host:
        outcome = frcnn(*words.format(host).split())
    assert outcome.code and "Error" in outcome.err
    assert_no_secret(outcome.out, outcome.err)


def test_no_traceback_tells_a_secret(stand_in):
    with network_camera(1) as host, pytest.raises(FrcnnError, match="401") as caught:
        next(Detector().stream(f"rtsp://me:{SECRETS[0]}@{host}/"))
    assert_no_secret(*traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_slow_reader_gets_fresh_frames():
    with network_camera(None) as host, closing(Stream(f"rtsp://{LOGIN}@{host}/")) as stream:
        frames = stream.frames()
        first, before = next(frames), stream.dropped
        while stream.dropped < before + 6:
            time.sleep(0.02)
        assert next(frames).number > first.number + 5


def test_a_file_at_an_address_is_read_whole_and_once(frcnn, stand_in, server):
    server.files["a.ts"] = save_video("a.ts", PAN).read_bytes()
    outcome = frcnn("detect", f"{server.url}/a.ts", "--json")
    assert outcome.code == 0 and [r["frame"] for r in outcome.records] == list(range(30))


def test_no_file_or_pipe_opens_an_address_and_no_server_a_file(
    frcnn, stand_in, server, monkeypatch
):
    def playlist(entry):
        return f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{entry}\n#EXT-X-ENDLIST\n".encode()

    server.files["a.ts"] = save_video("a.ts", PAN).read_bytes()
    Path("list.m3u8").write_bytes(remote := playlist(f"{server.url}/a.ts"))
    assert frcnn("detect", "list.m3u8").code == 1
    with piped(monkeypatch, lambda file: file.write(remote)):
        assert frcnn("detect", "-").code == 1
    assert not server.requests
    server.files |= {"good.m3u8": remote, "bad.m3u8": playlist(Path("a.ts").resolve().as_uri())}
    assert len(frcnn("detect", f"{server.url}/good.m3u8", "--json").records) == 30
    assert not frcnn("detect", f"{server.url}/bad.m3u8", "--json").records


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_piped_recording_loses_no_frame(frcnn, stand_in, monkeypatch, name):
    content = save_video(name, PAN * 2, sound=2).read_bytes()
    with piped(monkeypatch, lambda file: file.write(content)):
        outcome = frcnn("detect", "-", "--json", "--out", "out")
    assert outcome.code == 0 and [r["frame"] for r in outcome.records] == list(range(60))
    with av.open("out/stdin.mp4") as video:
        assert sum(frame.samples for frame in video.decode(audio=0)) > 90_000


def test_a_pipe_that_runs_in_real_time_is_live(monkeypatch):
    with piped(monkeypatch, broadcast), closing(Stream("-")) as stream:
        assert stream.is_live and next(stream.frames()).image.size == (64, 48)


def test_a_camera_is_opened_by_its_number(stand_in, monkeypatch):
    asked = []

    def synthetic(camera):
        asked.append(camera)
        return "testsrc=size=64x48:rate=25,realtime", "lavfi", {}

    monkeypatch.setattr("frcnn_cli.data.media.connections.camera_device", synthetic)
    with closing(Detector().stream(3, stride=2)) as frames:
        found = [next(frames) for _ in range(3)]
    assert asked == ["3"] and all(each.frame % 2 == 0 and each.width == 64 for each in found)


@pytest.mark.skipif(sys.platform == "win32", reason="no such signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_however_it_ends_the_video_plays(stop):
    with network_camera(None) as host:
        command = [
            sys.executable,
            "-m",
            "frcnn_cli",
            "detect",
            f"rtsp://{LOGIN}@{host}/",
            "--json",
            "--out",
            "out",
            "--track",
        ]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as running:
            times = [json.loads(running.stdout.readline())["time"]]
            while len(times) < 4 or times[-3] < times[0] + 1.5:
                times.append(json.loads(running.stdout.readline())["time"])
            running.send_signal(getattr(signal, stop))
            out, err = running.communicate(timeout=60)
    with av.open("out/stream.mp4") as video:
        played = len(list(video.decode(video=0)))
    assert played > 0 and not list(Path("out").glob(".*"))
    if stop == "SIGINT":
        assert running.returncode == 0 and f"Saved the results of {played} frames" in err
        assert len(Path("out/stream.jsonl").read_text().splitlines()) == played
    assert_no_secret(out, err)


def test_a_photo_is_not_tracked(frcnn):
    outcome = frcnn("detect", CAT, "--track")
    assert outcome.code == 2 and "for video" in outcome.err
