import pytest
import torch
import torchvision

from frcnn_cli.ops.nms import grouped_nms, nms_kernel
from frcnn_cli.ops.select import PADDING_SCORE
from tests.helpers import random_boxes


@pytest.mark.parametrize("count", [5, 500])
@pytest.mark.parametrize("kernel", ["torchvision", "numba"])
def test_grouped_nms_matches_torchvision(count, kernel):
    boxes, scores = random_boxes(3, 4, 40), torch.rand(3, 4, 40)
    scores[scores < 0.2] = PADDING_SCORE
    scores[1] = PADDING_SCORE
    with nms_kernel(kernel):
        found_boxes, found_scores, found_groups = grouped_nms(boxes, scores, 0.3, count)
    for image in range(3):
        groups, slots = (scores[image] > PADDING_SCORE).nonzero().unbind(1)
        candidates = boxes[image, groups, slots]
        kept = torchvision.ops.batched_nms(candidates, scores[image, groups, slots], groups, 0.3)
        present = found_scores[image] > PADDING_SCORE
        assert torch.equal(found_boxes[image, present], candidates[kept[:count]])
        assert torch.equal(found_groups[image, present], groups[kept[:count]])
