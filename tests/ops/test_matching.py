import pytest
import torch
import torchvision
from torchvision.models.detection._utils import Matcher

from frcnn_cli.ops import matching
from frcnn_cli.ops.sampling import sample
from tests.helpers import make_targets, random_boxes


@pytest.mark.parametrize("low_quality", [False, True])
@pytest.mark.parametrize("pairs_per_chunk", [1, 1 << 24])
def test_matching_agrees_with_torchvision(low_quality, pairs_per_chunk, monkeypatch):
    monkeypatch.setattr(matching, "PAIRS_PER_CHUNK", pairs_per_chunk)
    anchors, truth = random_boxes(1, 500), random_boxes(2, 6)
    valid = torch.arange(6) < torch.tensor([[6], [2]])
    found = matching.match(anchors, make_targets(truth, valid), 0.7, 0.3, low_quality)
    for image in range(2):
        overlap = torchvision.ops.box_iou(truth[image][valid[image]], anchors[0])
        wanted = Matcher(0.7, 0.3, low_quality)(overlap)
        assert torch.equal(found.foreground[image], wanted >= 0)
        assert torch.equal(found.background[image], wanted == -1)
        assert torch.equal(found.target[image][wanted >= 0], wanted[wanted >= 0])


def test_a_crowd_is_neither_object_nor_background():
    crowd = torch.tensor([[[0.0, 0, 50, 50]]])
    targets = make_targets(crowd, torch.tensor([[False]]), torch.tensor([[True]]))
    candidates = torch.tensor([[[0.0, 0, 50, 50], [10, 10, 20, 20], [60, 60, 90, 90]]])
    found = matching.match(candidates, targets, 0.5, 0.5, True)
    assert not found.foreground.any()
    assert found.background.tolist() == [[False, False, True]]


@pytest.mark.parametrize(
    ("fronts", "backs", "wanted"),
    [(50, 50, (4, 16)), (1, 50, (1, 16)), (9, 3, (4, 7)), (0, 0, (0, 0))],
)
def test_sampling_fills_its_quotas(fronts, backs, wanted):
    place = torch.arange(100)[None]
    foreground, background = place < fronts, place >= 100 - backs
    drawn = sample(foreground, background, 16, 0.25, torch.tensor([7]))
    assert (drawn.foreground.sum(), drawn.valid.sum()) == wanted
    assert len(drawn.chosen[drawn.valid].unique()) == wanted[1]
    assert foreground[0, drawn.chosen[drawn.foreground]].all()
    assert background[0, drawn.chosen[drawn.valid & ~drawn.foreground]].all()


def test_sampling_favours_no_candidate():
    everything = torch.ones(2000, 50, dtype=torch.bool)
    drawn = sample(~everything, everything, 10, 0.5, torch.arange(2000))
    counts = drawn.chosen.flatten().bincount()
    assert counts.min() > 330 and counts.max() < 470
