"""A detector that the package does not know, with an output and a target of its own."""

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from frcnn_cli.exporting.agreement import compare
from frcnn_cli.exporting.onnx_file import export_onnx
from frcnn_cli.inference.backends.onnx_backend import OnnxBackend
from frcnn_cli.inference.backends.torch_backend import TorchBackend
from frcnn_cli.inference.tiling import detect_tiled
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.heads.postprocess import select_detections
from frcnn_cli.models.heads.rpn import RegionProposalNetwork
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.losses import Loss
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.training.collate import Batch
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.recipe import Recipe
from tests.helpers import CAT, TINY, make_targets, random_boxes

INFO, CPU = ModelInfo(TINY, ("thing",)), torch.device("cpu")
PATTERN = torch.tensor([[1.0, 2], [3, 4]])


class Dense(DetectionModel):
    """A trunk and a dense head, with no RoI heads. Each of its "masks" tells its own score."""

    def __init__(self):
        super().__init__(TINY)
        self.trunk = Trunk(TINY, pretrained=False)
        self.head = RegionProposalNetwork(self.trunk.spec, TINY.rpn)
        self.head.objectness.weight.data *= 300  # Scores that are not all ties.

    def predict(self, batch, sizes, proposals=None, score_threshold=None, fixed_shapes=True):
        boxes, _, logits = self.head.propose(self.head(self.trunk(batch)), sizes)
        found = select_detections(boxes[:, None], logits.sigmoid()[:, None], 0.01, TINY.output)
        return found | {"masks": found["scores"][..., None, None] * PATTERN}

    def losses(self, batch, sizes, targets, proposals=None):
        masks = Loss(targets.extras["masks"].sum(), targets.valid.sum().float())
        return self.head.losses(self.head(self.trunk(batch)), sizes, targets) | {"mask": masks}


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_a_new_output_stays_with_its_detection(engine, tmp_path):
    backend = TorchBackend(model := Dense().eval(), INFO, CPU)
    if engine == "onnx":
        export_onnx(model, INFO, path := tmp_path / "m.onnx")
        masks = onnx.load(path).graph.output[-1]
        sides = [side.dim_param or side.dim_value for side in masks.type.tensor_type.shape.dim]
        assert (masks.name, sides) == ("masks", ["N", 100, 2, 2])
        backend = OnnxBackend(path)
    whole, tiled = backend.detect(CAT), detect_tiled(backend, Image.open(CAT).resize((300, 200)))
    for found in (whole, tiled, tiled[::-3], tiled[tiled.scores > np.median(tiled.scores)]):
        assert len(set(found.scores)) > 3
        wanted = found.scores[:, None, None] * PATTERN.numpy()
        # Joining the levels of tiles changes the scores of the few boxes that both have found.
        assert np.isclose(found.extras["masks"], wanted, 1e-6).mean() > 0.9


def test_the_agreement_check_reads_a_new_output_too():
    images = np.asarray(Image.open(CAT))[None]
    outputs = TorchBackend(Dense().eval(), INFO, CPU).run(images)
    assert compare(outputs, outputs).share == 1
    assert compare(outputs, outputs | {"masks": outputs["masks"] + 1}).share == 0


def test_a_new_target_reaches_the_losses():
    targets = make_targets(random_boxes(2, 3, extent=48))
    targets = targets._replace(extras={"masks": torch.ones(2, 3, 2, 2)})
    pixels = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8)
    batch = Batch(pixels, torch.tensor([[96.0, 64]] * 2), targets)
    losses = OptimiserStep(Dense().train(), Recipe(), CPU).step(batch, 0, 0.5)
    assert losses["mask"] == 4 and losses["rpn_class"] > 0
