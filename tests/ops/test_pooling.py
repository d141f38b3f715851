import pytest
import torch
import torchvision
from torchvision.ops.poolers import LevelMapper

from frcnn_cli.ops.cell_pooling import position_sensitive_pool, roi_max_pool
from frcnn_cli.ops.pooling import assign_levels, dense_roi_align, roi_align
from frcnn_cli.ops.window_pooling import windowed_max_pool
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


def test_roi_align_has_a_gradient_in_the_box():
    ramp = torch.arange(24.0).expand(1, 1, 20, 24)
    boxes = torch.tensor([[[10.0, 12, 50, 60]]], requires_grad=True)
    roi_align([ramp], [4], boxes, torch.zeros(1, 1).long(), 7, 2, True).mean().backward()
    torch.testing.assert_close(boxes.grad[0, 0], torch.tensor([1 / 8, 0, 1 / 8, 0]))


@pytest.mark.parametrize("training", [True, False])
def test_roi_max_pool_matches_torchvision(training):
    maps, boxes, levels = pyramid_case()
    wanted = by_level(torchvision.ops.roi_pool, maps, boxes, levels)
    maps = [level if training else level.detach() for level in maps]
    assert torch.equal(roi_max_pool(maps, STRIDES, boxes, levels, 7, 200), wanted)


@pytest.mark.parametrize("size", [1, 2, 3, 6, 7])
@pytest.mark.parametrize("extent", [3, 20, 90])
def test_the_exported_max_pool_matches_torchvision(size, extent):
    features = torch.randn(2, 3, extent, extent * 3 // 4)
    boxes = random_boxes(200, extent=2 * extent).clamp(max=2 * extent)
    boxes[0] = torch.tensor([0, 0, 2 * extent, 2 * extent])
    regions = torch.cat([torch.randint(2, (200, 1)), boxes], dim=1)
    wanted = torchvision.ops.roi_pool(features, regions, size, 1 / 2).permute(0, 2, 3, 1)
    assert torch.equal(windowed_max_pool(features, regions, size, 2, 2 * extent), wanted)


def test_position_sensitive_pooling_and_its_gradient_match_torchvision():
    maps, boxes = torch.randn(2, 5 * 9, 40, 40, requires_grad=True), random_boxes(2, 30)
    theirs = torchvision.ops.ps_roi_pool(maps, list(boxes), 3, 1 / 4).mean(dim=(2, 3))
    by_bin = maps.unflatten(1, (5, 9)).transpose(1, 2).flatten(1, 2)
    ours = position_sensitive_pool(by_bin, 4, boxes, 3).flatten(0, 1)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(pooled, maps, upstream) for pooled in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_levels_match_torchvision():
    boxes = torch.cat([random_boxes(300, extent=1200), torch.tensor([[0.0, 0, 224, 224]])])
    assert torch.equal(assign_levels(boxes, 4, 56), LevelMapper(2, 5)([boxes]))
