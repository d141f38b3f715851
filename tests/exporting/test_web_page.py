"""`examples/web` in headless Chromium."""

import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from frcnn_cli.models.io.zoo import locate
from tests.helpers import ROOT
from tests.runtimes import assert_same, large_photos, onnx_runtime

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.skipif(not (CHROMIUM and shutil.which("node")), reason="needs chromium and node"),
    pytest.mark.skipif(
        not (ROOT / "examples/web/node_modules/playwright-core").is_dir(),
        reason="needs `npm ci --prefix examples/web`",
    ),
]


@pytest.fixture
def site():
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def visit(site, steps):
    driver = Path(__file__).with_name("drive_page.mjs")
    command = ["node", driver, CHROMIUM, f"{site}examples/web/", json.dumps(steps)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert all(url.startswith(site) for url in seen["requests"])
    return seen["views"]


def as_outputs(rows, classes):
    numbers = np.array([row[1:] for row in rows], dtype=np.float32)[None]
    labels = np.array([[classes.index(row[0]) for row in rows]])
    counts = np.array([len(rows)])
    return {
        "boxes": numbers[..., 1:],
        "scores": numbers[..., 0],
        "labels": labels,
        "counts": counts,
    }


def test_the_page_gives_onnx_runtimes_detections_and_shows_names_as_text(site):
    graph, photos = onnx.load(locate(None).graph), large_photos()
    (entry,) = (each for each in graph.metadata_props if each.key == "classes")
    classes = json.loads(entry.value)
    marked_up = [f"<i>{name}</i> &amp; é" for name in classes]
    entry.value = json.dumps(marked_up)
    onnx.save(graph, "own.onnx")
    names = [f"{number} &amp; more.png" for number in range(len(photos))]
    for name, pixels in zip(names, photos, strict=True):
        Image.fromarray(pixels[0]).save(name, compress_level=1)
    Path("text.txt").write_text("Neither a photo nor a model.")

    steps = [("#photo", name) for name in names]
    steps += [("#model", "text.txt"), ("#model", "own.onnx"), ("#photo", "text.txt")]
    *views, no_model, own, no_photo = visit(site, steps)

    reference = onnx_runtime(locate(None).graph)
    for view, name, pixels in zip(views, names, photos, strict=True):
        assert view["status"] == f"Found {len(view['rows'])} in {name}."
        assert_same(reference(pixels), as_outputs(view["rows"], classes))
    assert_same(reference(photos[-1]), as_outputs(own["rows"], marked_up))
    assert no_model == {"status": "Failed: This model was not written by frcnn.", "rows": []}
    assert no_photo["status"].startswith("Failed") and not no_photo["rows"]
