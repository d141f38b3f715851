import mmap
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from frcnn_cli.data.augment import Augmentation, random_view
from frcnn_cli.data.sources import open_source
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.preset_recipes import paper_recipe
from frcnn_cli.training.recipe import Recipe
from tests.helpers import TINY, save_image, save_voc, tiny, voc_object


@pytest.mark.parametrize("mosaic", [0, 1])
def test_boxes_follow_their_objects_through_augmentation(shapes, mosaic):
    dataset = open_source(str(shapes)).load("all")
    recipe = Recipe(augmentation=Augmentation(zoom=(0.6, 2), mosaic=mosaic, vertical_flip=0.5))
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


def test_a_vertical_flip_draws_a_number_only_where_it_is_on(shapes):
    def view(**options):
        rng, boxes = np.random.default_rng(0), np.array([[10.0, 20, 30, 40]])
        recipe = Augmentation(zoom=(1, 1), stretch=0, colour=0, flip=0, **options)
        return random_view(shapes / "0.png", boxes, 1, (128, 96), recipe, rng), rng.random()

    (plain, next_number), (flipped, _) = view(), view(vertical_flip=1)
    np.testing.assert_array_equal(flipped.pixels, plain.pixels[::-1])
    assert flipped.boxes.tolist() == [[10, 56, 30, 76]] and flipped.window.tolist() == [0, 1, 1, 0]
    assert next_number == np.random.default_rng(0).random(4)[-1]  # After zoom, stretch and flip.


@pytest.mark.parametrize("processes", [1, 2])
def test_a_paper_s_recipe_shows_every_image_whole(tmp_path, processes):
    sizes = [(100, 100), (101, 100), (103, 100), (147, 100), (333, 100), (100, 141), (90, 400)]
    for number, size in enumerate(sizes):
        save_image(tmp_path / f"set/{number}.png", size)
        save_voc(tmp_path / f"set/{number}.xml", voc_object("all", (1, 1, *size)))
    dataset = open_source(str(tmp_path / "set")).load("all")
    recipe = replace(paper_recipe(TINY, "joint"), batch_size=2)
    shares = [Batches(dataset, TINY, recipe, rank, processes) for rank in range(processes)]
    shown = set()
    for step in range(shares[0].per_epoch):
        batches = [share[step] for share in shares]
        assert len({batch.pixels.shape for batch in batches}) == 1
        shown |= {tuple(box) for batch in batches for box in batch.targets.boxes[:, 0].tolist()}
    resized = [np.round(np.multiply(size, TINY.input.scale_for(size))) for size in sizes]
    assert {tuple(np.round(box)) for box in shown} == {(0, 0, *size) for size in resized}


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
    recipe = Recipe(augmentation=Augmentation(vertical_flip=0.5))
    batches = Batches(dataset, tiny("compact-fast-rcnn"), recipe, proposals=truth.__getitem__)
    for step in range(5):
        _, _, targets, proposals, _ = batches[step]
        assert torch.equal(proposals[:, :8], targets.boxes * targets.valid.unsqueeze(-1))
