"""What ONNX Runtime is asked for on CUDA, with a mock in its place."""

from unittest import mock

import pytest

from frcnn_cli.errors import FrcnnError
from frcnn_cli.inference.backends.onnx_backend import onnxruntime, open_session


@pytest.fixture
def session_class(monkeypatch):
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcudnn"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", stand_in := mock.Mock())
    return stand_in


def test_cuda_starts_with_no_slow_search_and_nothing_on_stdout(session_class, capsys):
    session_class().get_providers.return_value = ["CUDAExecutionProvider"]
    open_session(b"", "cuda:1")
    (name, options), _ = session_class.call_args.args[2]
    assert name == "CUDAExecutionProvider"
    assert options == {"device_id": 1, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
    assert capsys.readouterr() == ("", "Failed to load libcudnn\n")


def test_a_session_that_fell_to_the_cpu_is_an_error(session_class):
    session_class().get_providers.return_value = ["CPUExecutionProvider"]
    with pytest.raises(FrcnnError, match="could not load CUDA"):
        open_session(b"", "cuda:0")
