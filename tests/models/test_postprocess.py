import math

import torch
from msgspec.structs import replace

from frcnn_cli.models.config import OutputConfig
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.heads.postprocess import select_detections
from tests.helpers import TINY


def test_voting_moves_a_detection_towards_the_boxes_of_its_class_that_it_suppressed():
    boxes = torch.tensor([[[[0.0, 0, 100, 100], [20, 0, 100, 100], [200, 0, 300, 100]]]])
    scores = torch.tensor([[[0.6, 0.2, 0.1], [0.0, 0.3, 0.0]]])
    found = select_detections(boxes, scores, 0, OutputConfig(voting_iou=0.6))
    assert found["counts"] == 3 and found["labels"][0, :3].tolist() == [0, 1, 0]
    torch.testing.assert_close(found["boxes"][0, :4, 0], torch.tensor([5.0, 20, 200, 0]))


def test_soft_suppression_lowers_and_reranks_only_within_a_class():
    boxes = torch.tensor([[[[0.0, 0, 100, 100], [0, 0, 40, 100], [0, 0, 100, 45]]]])
    scores = torch.tensor([[[0.9, 0.8, 0.11], [0.0, 0.7, 0.0]]])
    found = select_detections(boxes, scores, 0.1, OutputConfig(soft_sigma=0.5))
    assert found["counts"] == 3 and found["labels"][0, :3].tolist() == [0, 1, 0]
    wanted = torch.tensor([0.9, 0.7, 0.8 * math.exp(-(0.4**2) / 0.5), 0])
    torch.testing.assert_close(found["scores"][0, :4], wanted)
    assert found["boxes"][0, :4, 2].tolist() == [100, 40, 40, 0]


@torch.inference_mode()
def test_objectness_scales_each_score_by_its_own_region_s():
    output = OutputConfig(score_threshold=0, nms_iou=1, max_detections=150, objectness_power=0.25)
    model = build(replace(TINY, output=output), 1).eval()
    model.proposer.objectness.weight.normal_()
    # Every region is then as likely an object as not.
    model.roi_heads.box_head.logits.weight.zero_()
    batch, sizes = torch.randn(1, 3, 96, 128), torch.tensor([[128.0, 96]])
    _, valid, objectness = model.propose(batch, sizes)
    wanted = 0.5 * objectness[valid].sigmoid() ** 0.25
    assert wanted[0] > wanted[-1]
    torch.testing.assert_close(model.predict(batch, sizes)["scores"][valid], wanted)
