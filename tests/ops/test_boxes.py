import torch
import torchvision
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator

from frcnn_cli.ops.anchors import anchors_at, cell_anchors
from frcnn_cli.ops.boxes import clip, decode, encode, iou
from tests.helpers import random_boxes


def test_iou_matches_torchvision():
    first, second = random_boxes(30), random_boxes(20)
    torch.testing.assert_close(iou(first, second), torchvision.ops.box_iou(first, second))


def test_empty_boxes_overlap_nothing():
    assert iou(torch.zeros(1, 4), torch.zeros(1, 4)).item() == 0


def test_coding_matches_torchvision_and_inverts():
    boxes, references = random_boxes(50), random_boxes(50)
    deltas = encode(boxes, references, (10, 5))
    torch.testing.assert_close(deltas, BoxCoder((10, 10, 5, 5)).encode_single(boxes, references))
    torch.testing.assert_close(decode(deltas, references, (10, 5)), boxes, atol=1e-3, rtol=0)


def test_huge_deltas_stay_finite():
    assert decode(torch.full((1, 4), 1e4), random_boxes(1), (1, 1)).isfinite().all()


def test_each_image_is_clipped_to_its_own_size():
    boxes = torch.tensor([[[-5.0, -5, 50, 50]]] * 2)
    clipped = clip(boxes, torch.tensor([[10.0, 20], [60, 30]]))
    assert clipped.tolist() == [[[0, 0, 10, 20]], [[0, 0, 50, 30]]]


def test_anchors_match_torchvision():
    sizes, ratios = (32, 100), (0.5, 1.0, 2.0)
    strides = [[torch.tensor(16), torch.tensor(8)]]
    (wanted,) = AnchorGenerator((sizes,), (ratios,)).grid_anchors([[3, 5]], strides)
    cell = cell_anchors(sizes, ratios, rounded=True)
    assert torch.equal(anchors_at(torch.arange(len(wanted)), cell, 5, (8, 16), 0.0), wanted)
