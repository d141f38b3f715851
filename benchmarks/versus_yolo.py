"""The bundled model against the design of Ultralytics' YOLO26n, in the same runtime and precision.

Usage: python -m benchmarks.versus_yolo [PHOTO]

It needs `pip install ultralytics`, which is AGPL and no dependency of frcnn. The weights are
seeded, which changes no timing, since this design has no NMS. Times run from pixels to boxes.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image

from frcnn_cli.inference.backends.onnx_backend import OnnxBackend, open_session
from frcnn_cli.inference.backends.openvino_backend import OpenVinoBackend
from frcnn_cli.inference.openvino_runtime import import_openvino
from frcnn_cli.machine import has_native_bfloat16, reuse_freed_memory, usable_cores
from frcnn_cli.models.io.zoo import locate

SIDE, STRIDE = 640, 32
ROUNDS, RUNS = 6, 20


def letterbox(pixels):
    """Padded only to the stride, which favours it over its exports' usual square."""
    import cv2

    scale = SIDE / max(pixels.shape[:2])
    resized = cv2.resize(pixels, None, fx=scale, fy=scale)
    bottom, right = (-side % STRIDE for side in resized.shape[:2])
    padded = cv2.copyMakeBorder(resized, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=[114] * 3)
    return cv2.dnn.blobFromImage(padded, 1 / 255)


def export_yolo(folder, pixels):
    """Offline, it reports nothing and installs nothing; its settings go in `folder`."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=folder)
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    model = DetectionModel("yolo26n.yaml", verbose=False).eval()
    head = model.model[-1]
    head.end2end, head.export, head.format = True, True, "onnx"
    path, example = Path(folder, "yolo.onnx"), torch.from_numpy(letterbox(pixels))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.fuse(verbose=False), (example,), path, dynamo=False, input_names=["images"]
        )
    return path


def contenders(yolo, pixels):
    """For each runtime: our step, and YOLO's, whose graph is compiled for this one shape."""
    graph, session, batch = locate(None).graph, open_session(yolo), pixels[None]
    ours = OnnxBackend(graph)
    yield (
        "ONNX Runtime, float32",
        lambda: ours.run(batch),
        lambda: session.run(None, {"images": letterbox(pixels)}),
    )
    for kind in ("f32", "bf16") if has_native_bfloat16() else ("f32",):
        settings = {"INFERENCE_PRECISION_HINT": kind, "INFERENCE_NUM_THREADS": usable_cores()}
        theirs = import_openvino().Core().compile_model(yolo, "CPU", settings)
        backend = OpenVinoBackend(graph, half=kind == "bf16")
        yield (
            f"OpenVINO, {kind}",
            lambda backend=backend: backend.run(batch),
            lambda theirs=theirs: theirs(letterbox(pixels)),
        )


def race(steps):
    seconds = [[] for _ in steps]
    for _ in range(ROUNDS):
        for step, times in zip(steps, seconds, strict=True):
            time.sleep(0.1)  # Lets the other side's threads stop spinning.
            for _ in range(RUNS):
                start = time.perf_counter()
                step()
                times.append(time.perf_counter() - start)
    return [1000 * median(times) for times in seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", default=Path(__file__).parents[1] / "examples/cat.jpg")
    pixels = np.array(Image.open(parser.parse_args().photo).convert("RGB"))
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        for name, *steps in contenders(export_yolo(folder, pixels), pixels):
            ours, theirs = race(steps)
            print(f"{name:24}frcnn {ours:.1f} ms, YOLO26n {theirs:.1f} ms: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
