import mmap
import sys
from pathlib import Path

import pytest
import torch

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.data.sources import open_source
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.recipe import Recipe
from tests.helpers import TINY, tiny


@pytest.mark.parametrize("mosaic", [0, 1])
def test_boxes_follow_their_objects_through_augmentation(shapes, mosaic):
    dataset = open_source(str(shapes)).load("all")
    recipe = Recipe(augmentation=Augmentation(zoom=(0.6, 2), mosaic=mosaic))
    batches, checked = Batches(dataset, TINY, recipe), 0
    for step in range(2 * batches.per_epoch):
        pixels, sizes, targets, *_ = batches[step]
        assert (targets.boxes[..., 2:] <= sizes[:, None]).all()
        for image, (red, _, blue) in enumerate(pixels.int().permute(0, 3, 1, 2)):
            unexplained = (red - blue).abs() > 100
            for slot in (targets.valid | targets.ignored)[image].nonzero().flatten():
                x1, y1, x2, y2 = targets.boxes[image, slot].round().int().tolist()
                unexplained[max(0, y1 - 1) : y2 + 1, max(0, x1 - 1) : x2 + 1] = False
                is_red = dataset.classes[targets.labels[image, slot]] == "red"
                lead = (red - blue if is_red else blue - red)[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1]
                if targets.valid[image, slot]:
                    assert (lead > 100).all()
                    checked += 1
            assert not unexplained.any()
    assert checked > 50 * (1 + 2 * mosaic)


def test_a_batch_depends_on_its_step_alone(shapes):
    dataset = open_source(str(shapes)).load("all")
    first, second = (Batches(dataset, TINY, Recipe()) for _ in range(2))
    assert not torch.equal(first[3].targets.seeds, first[13].targets.seeds)
    torch.testing.assert_close(first[25], second[25])


class MemoryAfter(torch.utils.data.Dataset):
    def __init__(self, batches):
        self.batches = batches

    def __getitem__(self, step):
        self.batches[step]
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loader_s_memory_stays_flat_from_epoch_to_epoch(shapes):
    batches = Batches(open_source(str(shapes)).load("all"), TINY, Recipe())
    steps = range(20 * batches.per_epoch)
    used = list(
        torch.utils.data.DataLoader(MemoryAfter(batches), None, sampler=steps, num_workers=1)
    )
    assert used[-1] - used[2 * batches.per_epoch] < 5e6


def test_proposals_move_with_the_image_as_true_boxes_do(shapes):
    dataset = open_source(str(shapes)).load("all")
    truth = {dataset.path(image): dataset.objects_in(image)["box"] for image in range(len(dataset))}
    batches = Batches(dataset, tiny("compact-fast-rcnn"), Recipe(), proposals=truth.__getitem__)
    for step in range(5):
        _, _, targets, proposals, _ = batches[step]
        assert torch.equal(proposals[:, :8], targets.boxes * targets.valid.unsqueeze(-1))
