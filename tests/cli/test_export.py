import json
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
    agreement = compare(*(Detector(m, device="cpu").backend.run(images) for m in (trained, path)))
    assert agreement.total and agreement.share == 1
    options = ("--dataset", shapes, "--split", "all", "--device", "cpu", "--json")
    scores = [frcnn("eval", "--model", m, *options).records[0]["map"] for m in (trained, path)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("options", ["", "--onnx --out best.safetensors", "--onnx --model nope"])
def test_wrong_calls_exit_with_2(frcnn, options):
    assert frcnn("export", *options.split()).code == 2
