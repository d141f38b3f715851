from dataclasses import replace

import pytest
import safetensors.torch
import torch

from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.detectors.faster_rcnn import FasterRCNN
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.model_file import load_model, save_model
from tests.helpers import TINY

INFO = ModelInfo(TINY, ("写真", "[red]"))


def test_a_model_comes_back_whole(tmp_path):
    model = FasterRCNN(TINY, 2)
    save_model(model, INFO, tmp_path / "m.safetensors")
    loaded, info = load_model(tmp_path / "m.safetensors")
    assert info == INFO
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_unusable_files_say_why(tmp_path):
    path = tmp_path / "m.safetensors"
    save_model(FasterRCNN(TINY, 2), replace(INFO, format_version=99), path)
    with pytest.raises(FrcnnError, match="newer frcnn"):
        load_model(path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(FrcnnError, match="damaged"):
        load_model(path)
    safetensors.torch.save_file({"x": torch.zeros(1)}, path)
    with pytest.raises(FrcnnError, match="not written by frcnn"):
        load_model(path)
