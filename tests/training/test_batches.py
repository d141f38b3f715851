import numpy as np
import torch

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.data.sources import open_source
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.recipe import Recipe
from tests.helpers import TINY


def test_boxes_follow_their_objects_through_augmentation(shapes):
    dataset = open_source(str(shapes)).load("all")
    batches = Batches(dataset, TINY.input, Recipe(augmentation=Augmentation(zoom=(0.6, 2))))
    checked = 0
    for step in range(2 * batches.per_epoch):
        pixels, _, targets = batches[step]
        for image in targets.valid[:, 0].nonzero().flatten():
            red, _, blue = pixels[image].int().unbind(2)
            lead = red - blue if dataset.classes[targets.labels[image, 0]] == "red" else blue - red
            rows, columns = (lead > 100).nonzero().unbind(1)
            seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(targets.boxes[image, 0], seen, atol=2)
            checked += 1
    assert checked > 50


def test_a_batch_depends_on_its_step_alone(shapes):
    dataset = open_source(str(shapes)).load("all")
    first, second = (Batches(dataset, TINY.input, Recipe()) for _ in range(2))
    assert not torch.equal(first[3].targets.seeds, first[13].targets.seeds)
    torch.testing.assert_close(first[25], second[25])
