import shutil

import numpy as np
import pytest
from PIL import Image

from frcnn_cli import Detector
from frcnn_cli.errors import FrcnnError
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.exporting.mask_branch import write_joined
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


@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_masks_come_only_when_asked_for_and_move_no_box(graph, engine):
    plain, outlined = graph(CAT), Detector(device="cpu", engine=engine, masks=True)(CAT)
    assert not plain.has_masks and "masks" not in graph.backend.run(pixels_of(CAT, (64, 64))[None])
    np.testing.assert_allclose(outlined.boxes, plain.boxes, atol=0.01)
    (mask,), box_area = outlined.masks, np.prod(plain.boxes[0, 2:] - plain.boxes[0, :2])
    assert 0.5 * box_area < mask.sum() < 0.95 * box_area


def test_a_user_s_graph_runs_its_mask_branch_only_when_asked(graph, tmp_path):
    write_joined(locate(None).graph, whole := tmp_path / "whole.onnx")
    images = pixels_of(CAT, (320, 240))[None]
    weights = Detector(device="cpu", engine="torch", masks=True).backend.run(images)
    assert (
        compare(weights, Detector(whole, device="cpu", masks=True).backend.run(images)).share == 1
    )
    assert Detector(whole, device="cpu").backend.info == graph.backend.info
    with pytest.raises(FrcnnError, match="no mask head"):
        Detector(shutil.copy(locate(None).graph, "boxes.onnx"), masks=True)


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
