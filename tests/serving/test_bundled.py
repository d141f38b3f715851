import numpy as np
import pytest
from PIL import Image

from frcnn_cli import Detector
from frcnn_cli.errors import FrcnnError
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends import onnx_backend
from frcnn_cli.models.io.zoo import WEIGHTS, locate
from tests.helpers import ASTRONAUT, CAT, pixels_of


@pytest.fixture(scope="module")
def graph():
    return Detector(device="cpu")


@pytest.fixture(scope="module")
def network():
    return Detector(locate(None).weights, device="cpu", engine="torch")


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (1280, 500)])
def test_the_graph_equals_the_weights(graph, network, size):
    cat, astronaut = pixels_of(CAT, size), pixels_of(ASTRONAUT, size)
    for images in (cat[None], np.stack([astronaut, cat, astronaut[:, ::-1]])):
        agreement = compare(graph.backend.run(images), network.backend.run(images))
        assert agreement.total and agreement.share == 1
    assert graph.backend.info == network.backend.info


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_blank_image_is_empty_at_every_place_in_a_batch(graph, network, shade):
    cat = pixels_of(CAT, (320, 240))
    blank = np.full_like(cat, shade)
    images = np.stack([blank, cat, blank])
    outputs = [detector.backend.run(images) for detector in (graph, network)]
    assert compare(*outputs).share == 1
    assert (outputs[0]["scores"][:, 0] > 0.5).tolist() == [False, True, False]


def test_paths_images_and_arrays_give_the_same(graph):
    sources = [CAT, str(CAT), Image.open(CAT), np.asarray(Image.open(CAT))]
    first, *others = (found.to_dict() for found in graph.stream(sources))
    assert [each["label"] for each in first["detections"]] == ["cat"]
    assert others == [first] * 3


def test_a_large_photo_is_shrunk_on_the_host_without_moving_its_boxes(graph):
    Image.open(ASTRONAUT).resize((3001, 3001)).save("large.jpg", quality=95)
    large, small = graph("large.jpg")[0], graph(ASTRONAUT)[0]
    assert large.labels == small.labels == ["person"]
    np.testing.assert_allclose(large.boxes / 3001, small.boxes / 512, atol=0.03)


def test_a_runtime_that_cannot_load_cuda_is_an_error(graph, monkeypatch):
    runtime = onnx_backend.onnxruntime
    monkeypatch.setattr(runtime, "preload_dlls", lambda: None)
    monkeypatch.setattr(runtime, "InferenceSession", lambda *_, **__: graph.backend.session)
    with pytest.raises(FrcnnError, match="could not load CUDA"):
        onnx_backend.OnnxBackend(locate(None).graph, "cuda:0")


def test_the_weights_folder_stays_small():
    sizes = [path.stat().st_size for path in WEIGHTS.iterdir()]
    assert max(sizes) < 16e6 and sum(sizes) < 32e6
