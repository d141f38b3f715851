import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

from frcnn_cli.training import mixed_precision
from tests.helpers import TINY_TRAINING


@pytest.mark.parametrize(
    ("device", "native", "auto", "half"),
    [
        ("cpu", True, torch.bfloat16, torch.bfloat16),
        ("cpu", False, None, torch.bfloat16),
        ("cuda", True, torch.bfloat16, torch.bfloat16),
        ("cuda", False, torch.float16, torch.float16),
        ("mps", False, None, torch.float16),
    ],
)
def test_the_type_follows_the_device(monkeypatch, device, native, auto, half):
    monkeypatch.setattr(mixed_precision, "has_native_bfloat16", lambda: native)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native)
    for precision, wanted in {"auto": auto, "half": half, "float32": None}.items():
        assert mixed_precision.autocast_dtype(precision, torch.device(device)) == wanted


def test_half_precision_trains_much_as_float32_does_and_saves_float32(frcnn, shapes):
    losses = {}
    for precision in ("float32", "half"):
        options = ("--epochs", 1, "--precision", precision, "--out", precision)
        assert frcnn("train", "--dataset", shapes, *TINY_TRAINING, *options).code == 0
        run = Path(precision)
        assert json.loads((run / "config.json").read_text())["recipe"]["precision"] == precision
        weights = safetensors.torch.load_file(run / "last.safetensors").values()
        assert {each.dtype for each in weights if each.is_floating_point()} == {torch.float32}
        rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        losses[precision] = [row["rpn_class"] for row in rows if "rpn_class" in row][-1]
    assert losses["half"] != losses["float32"]
    assert losses["half"] == pytest.approx(losses["float32"], rel=0.2)
