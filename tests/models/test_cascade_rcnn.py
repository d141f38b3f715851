import json
from pathlib import Path

import pytest
import torch

from frcnn_cli import Detector
from frcnn_cli.models.config.preset_names import PRESETS
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.structures import Proposals
from tests.helpers import TINY_TRAINING, make_targets, pixels_of, tiny
from tests.runtimes import assert_portable

BATCH, SIZES = torch.zeros(1, 3, 96, 128), torch.tensor([[128.0, 96]])


@pytest.fixture
def cascade():
    """Its heads ignore the image: each moves a box right by a tenth of its width."""
    model = build(tiny("compact-cascade-rcnn"), 1)
    with torch.no_grad():
        for stage, probability in zip(model.roi_heads.cascade, (0.2, 0.5, 0.8), strict=True):
            for layer in (stage.box_head.logits, stage.box_head.deltas):
                layer.weight.zero_()
            stage.box_head.logits.bias[1] = torch.tensor(probability).logit()
            stage.box_head.deltas.bias[0] = 0.1 * stage.box_coder.weights[0]
    return model


def test_it_differs_from_the_compact_preset_only_in_its_stages():
    ours, plain = PRESETS["compact-cascade-rcnn"], PRESETS["compact"]
    assert all(getattr(ours, name) == getattr(plain, name) for name in plain.__struct_fields__)
    assert [stage.iou for stage in ours.stages] == [0.5, 0.6, 0.7]


@torch.no_grad()
def test_each_stage_moves_the_box_on_and_the_scores_are_averaged(cascade):
    found = cascade.eval().predict(BATCH, SIZES, torch.tensor([[[10.0, 10, 50, 50]]]))
    assert found["counts"] == 1 and found["scores"][0, 0].item() == pytest.approx(0.5)
    assert found["boxes"][0, 0].tolist() == pytest.approx([22, 10, 62, 50])


def test_each_stage_labels_at_its_own_iou(cascade):
    targets = make_targets(torch.tensor([[[0.0, 0, 100, 50]]]))
    boxes = torch.tensor([[[0.0, 0, width, 50] for width in (45, 55, 65, 75)]])
    proposals = Proposals.within(boxes, SIZES)
    drawn = [stage.loss.sample(proposals, targets) for stage in cascade.roi_heads.cascade]
    assert [int(each.samples.foreground.sum()) for each in drawn] == [4, 3, 2]  # With the true box.


def test_a_later_stage_sends_no_gradient_to_an_earlier_head(cascade):
    targets = make_targets(torch.tensor([[[10.0, 10, 60, 60]]]))
    losses = cascade.train().losses(torch.randn_like(BATCH), SIZES, targets)
    (losses["class_3"].total + losses["box_3"].total).backward()
    first, _, last = (stage.box_head.deltas.bias.grad for stage in cascade.roi_heads.cascade)
    assert first is None and last.any()


def test_it_trains_and_exports(frcnn, shapes):
    options = ("--arch", "cascade-rcnn", "--epochs", 12, "--out", "run", *TINY_TRAINING)
    assert (trained := frcnn("train", "--dataset", shapes, *options)).code == 0, trained.err
    logged = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[0])
    assert {"rpn_class", "class", "box", "class_2", "box_2", "class_3", "box_3"} < logged.keys()
    assert frcnn("eval", "--model", "run", "--json").records[0]["map"] > 0.5
    assert frcnn("export", "--onnx", "--model", "run", "--out", "m.onnx").code == 0
    assert_portable("m.onnx", pixels_of(shapes / "0.png", (400, 300))[None])
    ours, *others = (
        Detector(model, score=0, device="cpu", **settings)(shapes / "0.png")
        for model, settings in (
            ("run", {"engine": "torch"}),
            ("run", {"svd": (512, 512), "expected_images": 1}),
            ("m.onnx", {}),
        )
    )
    for theirs in others:
        assert ours.boxes[0] == pytest.approx(theirs.boxes[0], abs=0.1)
