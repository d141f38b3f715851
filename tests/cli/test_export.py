import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from frcnn_cli import Detector
from frcnn_cli.errors import UsageError
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.workflows.export import export
from frcnn_cli.workflows.lookup import load_test_set
from tests import tensorrt_rules
from tests.helpers import ROOT, pixels_of
from tests.runtimes import assert_portable


def test_the_newest_run_exports_and_then_detects_and_evaluates(frcnn, trained, shapes, monkeypatch):
    monkeypatch.chdir(trained.parents[1])
    outcome = frcnn("export")
    assert outcome.code == 0, outcome.err
    path = outcome.out.strip()

    graph = onnx.load(path)
    assert {node.domain for node in graph.graph.node} == {""} and not graph.functions
    assert [value.name for value in graph.graph.input] == ["images"]
    assert [value.name for value in graph.graph.output] == ["boxes", "scores", "labels", "counts"]
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert json.loads(metadata["classes"]) == ["blue", "red"]
    for folder in (ROOT, shapes, sys.prefix):
        assert str(folder).encode() not in graph.SerializeToString()

    images = np.stack([pixels_of(shapes / f"{n}.png", (150, 101)) for n in range(3)])
    agreement = compare(
        *(
            Detector(m, device="cpu", engine=e).backend.run(images)
            for m, e in ((trained, "torch"), (path, "onnx"))
        )
    )
    assert agreement.total and agreement.share == 1
    assert_portable(path, images)
    options = ("--dataset", shapes, "--split", "all", "--device", "cpu", "--json")
    scores = [frcnn("eval", "--model", m, *options).records[0]["map"] for m in (trained, path)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--shape 640", "WIDTH,HEIGHT"),
        ("--shape 640,0", "WIDTH,HEIGHT"),
        ("--onnx --out best.safetensors", "ends in .onnx"),
        ("--onnx --model nope", "'nope' is no file"),
        ("--onnx --half --int8", "not both"),
        ("--onnx --int8", "--int8 needs --dataset"),
    ],
)
def test_wrong_calls_say_why(frcnn, options, complaint, monkeypatch):
    monkeypatch.setattr("frcnn_cli.workflows.export.is_at_hand", lambda _: False)
    outcome = frcnn("export", *options.split())
    assert outcome.code == 2 and complaint in outcome.err


def test_no_input_is_replaced(tmp_path):
    weights = Path(shutil.copy(locate(None).weights, "model.safetensors"))
    Path("link.onnx").symlink_to(weights)
    Path("graph.onnx").write_bytes(b"the user's")
    for model, out in ((weights, "link.onnx"), ("graph.onnx", tmp_path / "graph.onnx")):
        with pytest.raises(UsageError, match="one of this export's inputs"):
            export(model, out=out)
    assert Path("graph.onnx").read_bytes() == b"the user's" and Path("link.onnx").is_symlink()


def heaviest_type(path):
    return max(onnx.load(path).graph.initializer, key=lambda each: np.prod(each.dims)).data_type


def test_int8_from_python_gives_its_cost_even_on_training_images(trained, shapes, capsys):
    shutil.copytree(shapes, "seen")
    for path in load_test_set([], None, None, locate(trained)).dataset.paths:
        for file in Path("seen").glob(f"{Path(path).stem}.*"):
            file.unlink()
    result = export(trained, int8=True, dataset=[Path("seen")], device="cpu")
    assert result.path == Path("runs/export-1/model.onnx") and result.metric == "voc07"
    assert result.float32_map > 0.5 and result.exported_map > result.float32_map - 0.2
    assert heaviest_type(result.path) == onnx.TensorProto.INT8
    said = capsys.readouterr()
    assert not said.out and "trained on all of these images" in said.err


def test_half_precision_reports_its_cost(frcnn, trained):
    outcome = frcnn("export", "--onnx", "--model", trained, "--half", "--out", "small.onnx")
    assert outcome.code == 0, outcome.err
    before, after = map(float, re.findall(r"\d\.\d{4}", outcome.out))
    assert before > 0.5 and after > before - 0.2
    assert heaviest_type("small.onnx") == onnx.TensorProto.FLOAT16
    assert not tensorrt_rules.breaches(onnx.load("small.onnx"))
