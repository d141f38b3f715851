"""`frcnn detect` and the Python API on everyday inputs, beside torchvision's MobileNet-320.

Usage: python -m benchmarks.everyday [ROW...]

A row is named as in the tables. `features` stands for all those of `benchmarks.features`.

The inputs are made from VOC 2007 test photos. frcnn is timed as a whole process; the peer only once
it is loaded and warm, and in the quicker of two ways: all cores on each image, or an image a core.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from torchvision.io import decode_image, write_jpeg
from torchvision.utils import draw_bounding_boxes

from benchmarks import features
from benchmarks.seeded import seeded_detector
from frcnn_cli import Detector
from frcnn_cli.data.media.video import Frame
from frcnn_cli.data.sources import open_source
from frcnn_cli.machine import reuse_freed_memory, usable_cores
from frcnn_cli.output.video_writer import video_writer

PEER_IMAGES = 40


def resized(size):
    def make(photos, folder):
        for photo in photos:
            Image.open(photo).resize(size).save(folder / photo.name, quality=90)

    return make


def linked(photos, folder):
    for photo in photos:
        (folder / photo.name).symlink_to(photo)


def crowds(photos, folder):
    for number in range(len(photos)):
        sheet = Image.new("RGB", (1500, 1125))
        for cell, photo in enumerate((photos * 2)[number : number + 9]):
            sheet.paste(Image.open(photo).resize((500, 375)), (cell % 3 * 500, cell // 3 * 375))
        sheet.save(folder / f"{number}.jpg", quality=90)


def video(photos, folder):
    """Each photo drifts by for a second, at 1080p."""
    with video_writer(folder / "clip.mp4", Fraction(25), "") as write:
        for number in range(len(photos)):
            if number % 25 == 0:
                scene = Image.open(photos[number]).resize((2100, 1080))
            left = 6 * (number % 25)
            write(Frame(number, number / 25, scene.crop((left, 0, left + 1920, 1080))))


CASES = {
    "folder": (linked, 1000, "--no-images"),
    "drawn": (linked, 400, ""),
    "thumbnails": (resized((128, 96)), 400, "--no-images"),
    "12-megapixel": (resized((4000, 3000)), 40, "--no-images"),
    "12-megapixel-drawn": (resized((4000, 3000)), 24, ""),
    "crowds": (crowds, 150, "--score 0.02"),
    "video": (video, 250, ""),
}


class Peer:
    def __init__(self, photos):
        self.model = seeded_detector("coco-mobilenet-320", photos[:2], classes=21)
        self.model.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def detect(self, pixels, draws, score):
        (found,) = self.model([pixels / 255])
        record = json.dumps({key: value.tolist() for key, value in found.items()})
        if draws:
            # Seeded weights find too much, so it draws no more than a trained model would.
            boxes = found["boxes"][: 3 if score >= 0.5 else 50]
            pixels = draw_bounding_boxes(pixels, boxes, ["object 0.99"] * len(boxes), width=2)
        return record, pixels

    def on_files(self, paths, out, pool, draws, score):
        def work(path):
            record, picture = self.detect(decode_image(path, "RGB"), draws, score)
            (out / f"{path.stem}.json").write_text(record)
            if draws:
                write_jpeg(picture, out / path.name, quality=90)

        return len(list(pool.map(work, paths[:PEER_IMAGES])))

    def on_video(self, paths, out, pool, draws, score):
        def work(frame):
            pixels = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)
            return self.detect(pixels, draws, score)[1].permute(1, 2, 0).numpy()

        with av.open(paths[0]) as source, av.open(out / "clip.mp4", "w") as target:
            stream = target.add_stream(
                "libx264", 25, {"preset": "veryfast"}, width=1920, height=1080
            )
            frames = [frame for _, frame in zip(range(PEER_IMAGES), source.decode(), strict=False)]
            for pixels in pool.map(work, frames):
                target.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            target.mux(stream.encode())
        return len(frames)

    def best_rate(self, paths, out, options):
        run = self.on_video if paths[0].suffix == ".mp4" else self.on_files
        cores, rates = usable_cores(), []
        for workers in {1, cores}:
            with ThreadPoolExecutor(
                workers, initializer=torch.set_num_threads, initargs=[cores // workers]
            ) as pool:
                list(
                    pool.map(
                        self.detect,
                        *[[each] * workers for each in (torch.zeros(3, 375, 500), False, 1)],
                    )
                )
                start = time.perf_counter()
                done = run(
                    paths,
                    out,
                    pool,
                    "--no-images" not in options,
                    0 if "--score" in options else 0.5,
                )
                rates.append(done / (time.perf_counter() - start))
        torch.set_num_threads(cores)
        return max(rates)


def report(name, ours, theirs):
    print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}x |", flush=True)


def api_rates(photos, peer):
    """One call after another on decoded arrays, each side with all cores."""
    arrays, detector = [np.array(Image.open(photo)) for photo in photos], Detector(device="cpu")
    for call in (detector, lambda a: peer.detect(torch.from_numpy(a).permute(2, 0, 1), False, 1)):
        call(arrays[0])
        start = time.perf_counter()
        for array in arrays:
            call(array)
        yield len(arrays) / (time.perf_counter() - start)


def main():
    reuse_freed_memory()
    added = [*features.JOBS, *features.PARTS]
    rows = [*CASES, "api", *added]
    names = [
        row for word in sys.argv[1:] or rows for row in (added if word == "features" else [word])
    ]
    if unknown := set(names).difference(rows):
        sys.exit(f"There is no row '{min(unknown)}'. The rows are: {', '.join(rows)}.")
    test = open_source("voc2007").load("test").sample(1000, 1)
    photos = [test.path(image) for image in range(len(test))]
    print(f"{usable_cores()} cores")
    for table, own in (
        (report_cases, [*CASES, "api"]),
        (features.report_jobs, features.JOBS),
        (features.report_parts, features.PARTS),
    ):
        if chosen := [name for name in names if name in own]:
            table(chosen, photos)


def report_cases(names, photos):
    peer = Peer(photos)
    print("| Images a second | frcnn | torchvision | Ratio |")
    for name in names:
        if name == "api":
            report(name, *api_rates(photos[:PEER_IMAGES], peer))
            continue
        make, count, options = CASES[name]
        with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory() as out:
            make(photos[:count], Path(inputs))
            command = [sys.executable, "-m", "frcnn_cli", "detect", inputs, "--device", "cpu"]
            start = time.perf_counter()
            subprocess.run([*command, *options.split()], cwd=out, check=True, capture_output=True)
            ours = count / (time.perf_counter() - start)
            report(name, ours, peer.best_rate(sorted(Path(inputs).iterdir()), Path(out), options))


if __name__ == "__main__":
    main()
