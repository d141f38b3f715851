import json
import re
import sys

import numpy as np
import onnx
import pytest

from frcnn_cli import Detector
from frcnn_cli.inference.agreement import compare
from tests.helpers import ROOT, pixels_of


def test_the_newest_run_exports_and_then_detects_and_evaluates(frcnn, trained, shapes, monkeypatch):
    monkeypatch.chdir(trained.parents[1])
    outcome = frcnn("export", "--onnx")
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
    options = ("--dataset", shapes, "--split", "all", "--device", "cpu", "--json")
    scores = [frcnn("eval", "--model", m, *options).records[0]["map"] for m in (trained, path)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("options", ["", "--onnx --out best.safetensors", "--onnx --model nope"])
def test_wrong_calls_exit_with_2(frcnn, options):
    assert frcnn("export", *options.split()).code == 2


@pytest.mark.parametrize(("option", "kind"), [("--half", "FLOAT16"), ("--int8", "INT8")])
def test_smaller_exports_report_their_cost(frcnn, trained, option, kind):
    outcome = frcnn("export", "--onnx", "--model", trained, option, "--out", "small.onnx")
    assert outcome.code == 0, outcome.err
    before, after = map(float, re.findall(r"\d\.\d{4}", outcome.out))
    assert before > 0.5 and after > before - 0.2
    largest = max(onnx.load("small.onnx").graph.initializer, key=lambda each: np.prod(each.dims))
    assert largest.data_type == getattr(onnx.TensorProto, kind)
