"""What CUDA graphs need, checked with no GPU."""

import pytest
import torch

from frcnn_cli.inference.fusing import halve
from frcnn_cli.models.config.presets import TORCHVISION_MOBILENET_320
from frcnn_cli.models.detectors.build import build
from frcnn_cli.training.objective import Objective
from tests.helpers import TINY, make_targets, random_boxes, tiny


class Predict(Objective):
    def forward(self, batch, sizes):
        return self.model.predict(batch, sizes)


@pytest.mark.parametrize(
    "config",
    [TINY, TORCHVISION_MOBILENET_320, tiny("compact-cascade-rcnn")],
    ids=["own", "torchvision", "cascade"],
)
@pytest.mark.parametrize("training", [False, True], ids=["predict", "losses"])
def test_traces_whole_with_no_shape_that_depends_on_data(config, training):
    model = build(config, 3).train(training)
    inputs = (torch.randn(2, 3, 64, 96), torch.tensor([[96.0, 64]] * 2))
    if training:
        inputs += (make_targets(random_boxes(2, 3, extent=48)),)
    graph = torch.export.export((Objective if training else Predict)(model), inputs).graph
    values = [node.meta["val"] for node in graph.nodes if node.meta.get("val") is not None]
    assert not any(isinstance(value, torch.SymInt | torch.SymFloat) for value in values)
    shapes = [value.shape for value in values if isinstance(value, torch.Tensor)]
    assert len(shapes) > 100 and all(type(side) is int for shape in shapes for side in shape)


@torch.no_grad()
def test_half_precision_keeps_box_arithmetic_in_float32():
    model = halve(build(TINY, 3))
    found = model(torch.randint(256, (1, 3001, 2001, 3), dtype=torch.uint8))
    assert model.roi_heads.box_head.logits.weight.dtype == torch.half
    assert found["boxes"].dtype == found["scores"].dtype == torch.float32 and found["counts"] > 0
