import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from frcnn_cli import Detector
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.exporting.agreement import Agreement, compare
from frcnn_cli.inference.backends.openvino_backend import has_openvino
from frcnn_cli.inference.backends.openvino_precision import halve_hidden_layers
from frcnn_cli.inference.openvino_runtime import import_openvino
from frcnn_cli.machine import has_native_bfloat16
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.serving import engines
from tests.helpers import ASTRONAUT, CAT, pixels_of

pytestmark = pytest.mark.skipif(not has_openvino(), reason="no OpenVINO on this platform")
needs_bfloat16 = pytest.mark.skipif(not has_native_bfloat16(), reason="no native bfloat16")
LONG = engines.IMAGES_FOR_OPENVINO
SIZES = [(500, 375), (333, 500), (900, 420), (200, 150)]


@pytest.fixture(scope="module")
def reference():
    return Detector(device="cpu", engine="onnx")


def test_it_finds_what_onnx_runtime_does_at_each_size_and_on_each_thread(reference):
    detector = Detector(device="cpu", precision="float32", expected_images=LONG)
    assert detector.backend.description.startswith("OpenVINO") and not detector.backend.half
    batches = [np.stack([pixels_of(CAT, size), pixels_of(ASTRONAUT, size)]) for size in SIZES]
    pairs = [(detector.backend.run(each), reference.backend.run(each)) for each in batches]
    agreement = Agreement.sum([compare(*pair) for pair in pairs])
    assert agreement.total and agreement.share > 0.97
    images = [image for batch in batches for image in batch]
    streamed = [found.to_dict() for found in detector.stream(images)]
    assert streamed == [detector(image).to_dict() for image in images]


@needs_bfloat16
def test_a_long_job_takes_bfloat16_says_so_and_moves_little(reference, capsys):
    detector = Detector(device="cpu", expected_images=engines.IMAGES_FOR_BFLOAT16)
    assert detector.backend.half and "bfloat16" in capsys.readouterr().err
    for image in (pixels_of(path, size) for path in (CAT, ASTRONAUT) for size in SIZES[:2]):
        found, wanted = detector(image)[0], reference(image)[0]
        assert found.labels == wanted.labels and found.scores != wanted.scores
        np.testing.assert_allclose(found.scores, wanted.scores, atol=0.03)
        np.testing.assert_allclose(found.boxes, wanted.boxes, atol=5)


def test_no_box_or_score_is_computed_in_bfloat16():
    model = import_openvino().Core().read_model(locate(None).graph)
    halve_hidden_layers(model)

    def is_rounded(node):
        return node.get_output_element_type(0).get_type_name() == "bf16"

    # Walking back from the results, a layer with weights comes before anything rounded.
    waiting, seen = list(model.get_results()), set()
    while waiting:
        node = waiting.pop()
        sources = [
            value.get_node() for value in node.input_values() if value.get_element_type().is_real()
        ]
        kind = node.get_type_name()
        assert not is_rounded(node), kind
        is_layer = kind in ("Convolution", "MatMul") and sources[1].get_type_name() == "Constant"
        if node.get_instance_id() not in seen and not is_layer:
            seen.add(node.get_instance_id())
            waiting += sources
    layers = [node for node in model.get_ops() if "Convolution" in node.get_type_name()]
    assert len(seen) > 50 and sum(map(is_rounded, layers)) > 0.9 * len(layers)


def test_a_graph_from_an_earlier_release_stays_in_onnx_runtime():
    graph = onnx.load(locate(None).graph)
    graph.producer_version = "0.3.0"
    onnx.save(graph, "old.onnx")
    backend = Detector("old.onnx", device="cpu", expected_images=LONG).backend
    assert backend.description.startswith("ONNX Runtime")
    with pytest.raises(UsageError, match="needs --engine onnx"):
        Detector("old.onnx", engine="openvino")


def test_a_graph_of_unknown_origin_stays_in_float32():
    backend = Detector(locate(None).graph, device="cpu", expected_images=LONG).backend
    assert backend.description.startswith("OpenVINO") and not backend.half


@pytest.mark.parametrize("engine", ["auto", "openvino"])
def test_a_damaged_graph_is_a_clear_error(engine):
    Path("torn.onnx").write_bytes(b"torn")
    with pytest.raises(FrcnnError, match=r"torn\.onnx"):
        Detector("torn.onnx", device="cpu", engine=engine, expected_images=LONG)


@needs_bfloat16
def test_skip_done_knows_what_auto_came_to(frcnn, monkeypatch):
    Path("photos").mkdir()
    for path in (CAT, ASTRONAUT):
        shutil.copy(path, "photos")
    words = ("detect", "photos", "--out", "out", "--skip-done", "--json", "--device", "cpu")
    assert len(frcnn(*words).records) == 2
    assert not frcnn(*words, "--precision", "float32").records
    monkeypatch.setattr(engines, "IMAGES_FOR_BFLOAT16", 2)
    names = [Path(record["image"]).name for record in frcnn(*words).records]
    assert names == sorted([CAT.name, ASTRONAUT.name])


_WATCHED_JOB = """
import sys

def refuse(event, arguments):
    if event.startswith(("socket.", "urllib.", "subprocess.")) or event == "os.fork":
        print(event)
        raise PermissionError(event)

from frcnn_cli import Detector
sys.addaudithook(refuse)
print(*Detector(engine="openvino")(sys.argv[1]).labels)
print([name for name in sys.modules if "telemetry" in name or name == "torch"])
"""


def test_it_loads_no_telemetry_opens_no_socket_and_leaves_no_id(tmp_path):
    (home := tmp_path / "home").mkdir()
    # OpenVINO's telemetry turns itself off under CI, which would prove nothing.
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    environment |= {"HOME": str(home), "LOCALAPPDATA": str(home)}
    command = [sys.executable, "-c", _WATCHED_JOB, CAT]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["cat", "[]"] and not list(home.iterdir())


_RACE = """
import sys, threading
from frcnn_cli.inference.openvino_runtime import import_openvino
compiled, go = import_openvino().Core().compile_model(sys.argv[1], "CPU"), []
def read(tensor):
    while not go:
        pass
    tensor.data
tensors = [compiled.create_infer_request().get_input_tensor() for _ in range(8)]
threads = [threading.Thread(target=read, args=(tensor,)) for tensor in tensors]
[thread.start() for thread in threads], go.append(True), [thread.join() for thread in threads]
"""


def test_threads_that_read_their_first_tensor_at_once_do_not_deadlock():
    text = '<ir_version: 8, opset_import: ["" : 18]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), "relu.onnx")
    assert subprocess.run([sys.executable, "-c", _RACE, "relu.onnx"], timeout=60).returncode == 0
