import pytest
import torch
import torchvision

from frcnn_cli.ops.nms import grouped_nms, nms_keep, nms_kernel
from frcnn_cli.ops.sampling import sample
from frcnn_cli.ops.select import PADDING_SCORE, top_k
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


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_padding_is_exact_and_above_the_lowest_float(dtype):
    best, index = top_k(torch.tensor([[-300, PADDING_SCORE, 2]], dtype=dtype), 4)
    assert best.tolist() == [[2, -300, PADDING_SCORE, PADDING_SCORE]]
    assert index.tolist() == [[2, 0, 0, 0]]
    assert torch.finfo(dtype).min < PADDING_SCORE


def test_padding_is_never_sampled():
    foreground, background = torch.tensor([[[1, 0, 0, 0]], [[0, 1, 0, 0]]], dtype=torch.bool)
    samples = sample(foreground, background, 8, 0.5, torch.tensor([3]))
    assert samples.chosen[samples.valid].tolist() == [0, 1]


def test_the_last_of_many_rows_is_as_exact_as_the_first():
    boxes = torch.tensor([[0, 0, 1000, 10], [0, 0, 500.01, 10]]).expand(3000, 2, 4)
    keep = nms_keep(boxes, torch.tensor([0.9, 0.8]).expand(3000, 2), 0.5, 2)
    assert keep[:, 0].all() and not keep[:, 1].any()
