import csv
import json
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from frcnn_cli.data.media.decoding import DamagedVideoError
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.media.video import read_frames
from frcnn_cli.errors import FrcnnError
from tests.helpers import ASTRONAUT, CAT, pixels_of

PHOTOS = [pixels_of(path, (400, 300)) for path in (CAT, CAT, ASTRONAUT)]
PAN = [np.roll(pixels_of(CAT, (176, 144)), 3 * step, axis=1) for step in range(30)]
CODECS = {
    "a.mp4": "libx264", "a.mkv": "libx264", "a.webm": "libvpx", "a.avi": "mpeg4", "a.flv": "flv",
    "a.wmv": "wmv2", "a.ts": "libx264", "a.m2ts": "libx264", "a.3gp": "h263", "a.h264": "libx264",
    "a.mpg": "mpeg2video", "a.mjpeg": "mjpeg",
}  # fmt: skip


def save_video(
    path, frames, codec="libx264", rate=25, turn=(0,), sound=0, options=None, **settings
):
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(
            codec, rate, {"qmin": "2", "qmax": "5"} if codec != "libvpx" else {}
        )
        stream.set_display_rotation(*turn)
        height, width = frames[0].shape[:2]
        defaults = {"pix_fmt": "yuvj420p"} if codec == "mjpeg" else {}
        for name, value in {"width": width, "height": height, **defaults, **settings}.items():
            setattr(stream.codec_context, name, value)
        if sound:
            audio = video.add_stream("aac", 8000, layout="mono")
            silence = np.zeros((1, 8000 * sound), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            video.mux(audio.encode(samples) + audio.encode())
        for pixels in frames:
            kind = "gray16le" if pixels.ndim == 2 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), kind)
            if height > 576:
                frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709")
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return Path(path)


def difference(image, pixels):
    return np.abs(np.asarray(image, dtype=float) - pixels).mean()


def cut(path, share=1 / 2):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_video_gives_a_video_and_a_line_a_frame(frcnn, rotation, tmp_path):
    save_video("clip.mp4", np.rot90(PHOTOS, -rotation // 90, (1, 2)), rate=10, turn=(rotation,))
    (tmp_path / "bad.mp4").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    outcome = frcnn("detect", ".", "--json", "--out", "out")
    assert outcome.code == 1 and "bad.mp4" in outcome.err
    assert (tmp_path / "out/clip.jsonl").read_text() == outcome.out
    frames = [(r["frame"], r["time"], r["detections"][0]["label"]) for r in outcome.records]
    assert frames == [(0, 0, "cat"), (1, 0.1, "cat"), (2, 0.2, "person")]
    with av.open("out/clip.mp4") as video:
        written = [(frame.width, frame.time) for frame in video.decode(video=0)]
    assert written == [(400, 0), (400, 0.1), (400, 0.2)]
    again = frcnn("detect", ".", "--out", "out", "--skip-done")
    assert "1 file that frcnn wrote" in again.err and "3 had been done" in again.err


@pytest.mark.parametrize("name", CODECS)
def test_what_ffmpeg_reads_is_read_whole(name):
    frames = list(read_frames(save_video(name, PAN, CODECS[name])))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(30) / 25, abs=0.002)
    assert difference(frames[-1].image.resize((176, 144)), PAN[-1]) < 6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "a.ts"])
def test_sound_that_outlasts_the_picture_is_no_damage(name):
    assert len(list(read_frames(save_video(name, PAN, sound=3)))) == 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi", "a.flv"])
def test_a_cut_video_gives_its_frames_and_then_an_error(name):
    index_first = {"movflags": "faststart"} if name == "a.mp4" else None
    cut(save_video(name, PAN, CODECS[name], options=index_first, gop_size=2))
    frames = []
    with pytest.raises(DamagedVideoError, match=r"cut short, at 0\.\d of 1\.2 seconds"):
        frames.extend(read_frames(Path(name)))
    assert 5 < len(frames) < 20


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_hole_in_a_video_is_named_every_time(name):
    path = save_video(name, PAN * 2, gop_size=5)
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 30_000] = bytes(30_000)
    path.write_bytes(content)
    for _ in range(2):
        with pytest.raises(DamagedVideoError, match="frames are missing"):
            list(read_frames(path))


@pytest.mark.parametrize("name", ["a.h264", "a.avi"])
def test_frames_with_no_times_of_their_own_follow_the_rate(name):
    frames = read_frames(save_video(name, PAN, rate=10))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(30) / 10)


def test_a_damaged_video_is_kept_and_never_counts_as_done(frcnn):
    cut(save_video("a.mkv", PAN[:12], rate=5, gop_size=1))
    cut(save_video("unindexed.mp4", PAN))
    for _ in range(2):
        outcome = frcnn("detect", "a.mkv", "--out", "out", "--skip-done", "--json")
        assert outcome.code == 1 and "a.mkv: the video is cut short" in outcome.err
        assert Path("out/a.jsonl").read_text() == outcome.out
        assert len(list(read_frames(Path("out/a.mp4")))) == len(outcome.records) > 2
    assert "cut short" in Path("out/a.damaged.txt").read_text()
    outcome = frcnn("detect", "unindexed.mp4")
    assert outcome.code == 1 and "damaged" in outcome.err and "Saved" not in outcome.err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ts", "ffconcat version 1.0\nfile a.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\na.ts\n#EXT-X-ENDLIST\n"),
        ("notes.txt", "words\n" * 900),
    ],
)
def test_playlists_and_text_are_not_played(name, text):
    save_video("a.ts", PAN)
    Path(name).write_text(text)
    with pytest.raises(FrcnnError, match="not a video"):
        next(read_frames(Path(name)))


def test_a_folder_counts_what_it_passes_over_and_a_named_file_goes_by_content(frcnn, tmp_path):
    (tmp_path / "in").mkdir()
    save_video("in/a.ts", PAN[:3])
    save_video("b.mkv", PAN[:2]).rename("in/b.bin")
    Path("in/code.ts").write_text("let x = 1;")
    outcome = frcnn("detect", "in", "--json")
    assert outcome.code == 0 and len(outcome.records) == 3
    assert "Passed over 2 files of other kinds: 1 .bin, 1 .ts" in outcome.err
    assert [r["frame"] for r in frcnn("detect", "in/b.bin", "--json").records] == [0, 1]


@pytest.mark.parametrize("tag", [1, 2])
def test_hd_with_wide_pixels_is_written_as_a_player_shows_it(frcnn, tag):
    green = np.full((720, 960, 3), (40, 200, 60), np.uint8)
    save_video("a.mp4", [green], colorspace=tag, sample_aspect_ratio=Fraction(4, 3))
    assert frcnn("detect", "a.mp4", "--out", "out", "--score", 1).code == 0
    assert json.loads(Path("out/a.jsonl").read_text())["width"] == 1280
    with av.open("out/a.mp4") as video:
        frame = next(video.decode(video=0))
    assert (frame.width, frame.height) == (1280, 720)
    assert frame.colorspace == frame.color_primaries == frame.color_trc == 1
    assert difference(frame.to_ndarray(format="rgb24", src_colorspace="ITU709"), green[0, 0]) < 5


def test_hdr_keeps_its_tags(frcnn):
    save_video("a.mp4", PAN[:1], pix_fmt="yuv420p10le", color_primaries=9, color_trc=18)
    assert frcnn("detect", "a.mp4", "--out", "out").code == 0
    with av.open("out/a.mp4") as video:
        frame = next(video.decode(video=0))
    assert (frame.color_primaries, frame.color_trc) == (9, 18)


@pytest.mark.parametrize("quarters", range(4))
def test_a_mirrored_video_is_shown_as_its_matrix_says(quarters):
    (frame,) = read_frames(save_video("a.mp4", PAN[:1], turn=(90 * quarters, True)))
    assert difference(frame.image, np.rot90(PAN[0], quarters)[:, ::-1]) < 4


def test_deep_video_has_one_range_throughout():
    grey = pixels_of(ASTRONAUT, (96, 96))[..., 1]
    frames = np.repeat((29_300 + grey[None] * 3.5).astype(np.uint16), 24, axis=0)
    frames[3, 0, 0], frames[5:9, :10, :10], frames[-1] = 65_535, 30_250, 0
    path = save_video("a.mkv", frames, "ffv1", pix_fmt="gray16le")
    shown = np.array([np.asarray(frame.image)[10:, :, 0] for frame in read_frames(path)][:-1])
    assert (shown == shown[0]).all() and difference(shown[0], grey[10:]) < 10


def test_format_makes_a_dataset_of_a_video_s_frames(frcnn):
    save_video("clip.mp4", PHOTOS)
    Image.open(ASTRONAUT).save("clip-frame0.jpg")
    options = ("--out", "out", "--format", "csv", "--skip-done", "--crops", "--classes", "cat")
    for number in (1, 2):
        outcome = frcnn("detect", "clip.mp4", "clip-frame0.jpg", *options)
        assert outcome.code == 0 and ("4 had been done" in outcome.err) == (number == 2)
        folder = Path(f"out/model-labelled-{number}")
        rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
        assert [row["class"] for row in rows] == ["cat", "cat", "", ""]
        frame = folder / rows[0]["filename"]
        assert difference(Image.open(frame), PHOTOS[0]) < 4 and not is_our_picture(frame)
