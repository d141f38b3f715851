import pytest
import torch
import torchvision
from torchvision.ops.poolers import LevelMapper

from frcnn_cli.ops.pooling import assign_levels, dense_roi_align, roi_align, roi_max_pool
from tests.helpers import random_boxes

STRIDES = (4, 8)


def pyramid_case():
    maps = [torch.randn(2, 5, 80 // s, 96 // s, requires_grad=True) for s in STRIDES]
    return maps, random_boxes(2, 30, extent=110) - 10, torch.randint(2, (2, 30))


def by_level(operator, maps, boxes, levels, **options):
    fine, coarse = (
        operator(level, list(boxes), 7, 1 / stride, **options).permute(0, 2, 3, 1)
        for level, stride in zip(maps, STRIDES, strict=True)
    )
    return torch.where(levels.reshape(-1, 1, 1, 1) == 0, fine, coarse)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [1, 2])
def test_roi_align_and_its_gradient_match_torchvision(aligned, samples):
    maps, boxes, levels = pyramid_case()
    ours = roi_align(maps, STRIDES, boxes, levels, 7, samples, aligned)
    theirs = by_level(
        torchvision.ops.roi_align, maps, boxes, levels, sampling_ratio=samples, aligned=aligned
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(pooled, maps, upstream) for pooled in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


@pytest.mark.parametrize("aligned", [False, True])
def test_dense_roi_align_matches_the_gather(aligned):
    maps, boxes, levels = pyramid_case()
    wanted = roi_align(maps, STRIDES, boxes, torch.ones_like(levels), 7, 2, aligned)
    torch.testing.assert_close(dense_roi_align(maps[1], STRIDES[1], boxes, 7, 2, aligned), wanted)


def test_roi_max_pool_matches_torchvision():
    maps, boxes, levels = pyramid_case()
    wanted = by_level(torchvision.ops.roi_pool, maps, boxes, levels)
    assert torch.equal(roi_max_pool(maps, STRIDES, boxes, levels, 7), wanted)


def test_levels_match_torchvision():
    boxes = torch.cat([random_boxes(300, extent=1200), torch.tensor([[0.0, 0, 224, 224]])])
    assert torch.equal(assign_levels(boxes, 4, 56), LevelMapper(2, 5)([boxes]))
