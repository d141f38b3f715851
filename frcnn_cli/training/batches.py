"""Training batches. Each is a pure function of the seed and its step number."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from frcnn_cli.data.augment import random_view
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.ops.matching import Targets
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.sources import ProposalSource
from frcnn_cli.training.recipe import Recipe

SLOT_MULTIPLE = 8


class Batch(NamedTuple):
    pixels: Tensor  # uint8 [N, H, W, 3]
    sizes: Tensor  # [N, 2]
    targets: Targets
    proposals: Tensor | None = None  # [N, R, 4], padded with zeros


class Batches(torch.utils.data.Dataset[Batch | FrcnnError]):
    """Landscape and portrait images go in separate batches, so little of a canvas is padding."""

    def __init__(
        self,
        dataset: Dataset,
        model: ModelConfig,
        recipe: Recipe,
        rank: int = 0,
        processes: int = 1,
        proposals: ProposalSource | None = None,
    ) -> None:
        rule, self.proposals = model.input, proposals
        self.proposal_count = model.proposals.count if model.proposals else 0
        self.share = slice(rank, None, processes)
        self.dataset, self.rule, self.recipe = dataset, rule, recipe
        landscape = dataset.sizes[:, 0] >= dataset.sizes[:, 1]
        self.groups = [np.flatnonzero(side) for side in (landscape, ~landscape) if side.any()]
        self.scales = np.array([rule.scale_for(size) for size in dataset.sizes.tolist()])
        resized = dataset.sizes * self.scales[:, None]
        self.canvases = [np.median(resized[group], axis=0) for group in self.groups]
        self.per_epoch = sum(math.ceil(len(group) / recipe.batch_size) for group in self.groups)
        self._cached_order = (0, self._order(0))

    def _order(self, epoch: int) -> list[tuple[int, NDArray[np.int64]]]:
        """An epoch's batches as (group, images). A group's last is filled with repeats."""
        rng, size = np.random.default_rng([self.recipe.seed, epoch]), self.recipe.batch_size
        batches = [
            (number, images)
            for number, group in enumerate(self.groups)
            for images in np.resize(rng.permutation(group), (math.ceil(len(group) / size), size))
        ]
        return [batches[index] for index in rng.permutation(len(batches))]

    def __getitem__(self, step: int) -> Batch | FrcnnError:
        try:
            return self._build(step)
        except FrcnnError as error:
            return error  # Raised in a loader process, it would come back with a traceback.

    def _proposals_in(self, image: int) -> Array:
        if not self.proposals:
            return np.zeros((0, 4))
        boxes = self.proposals(self.dataset.path(image))[: self.proposal_count]
        return boxes[box_sides(boxes).all(axis=1)]

    def _build(self, step: int) -> Batch:
        epoch, place = divmod(step, self.per_epoch)
        if self._cached_order[0] != epoch:
            self._cached_order = (epoch, self._order(epoch))
        group, images = self._cached_order[1][place]
        rng = np.random.default_rng([self.recipe.seed, epoch, place, 1])
        factor = rng.choice(self.recipe.augmentation.canvas_scales)
        multiple = self.rule.pad_to_multiple
        # Batch norm needs more than one cell of the coarsest map.
        cells = np.maximum(2, np.round(self.canvases[group] * factor / multiple))
        width, height = (int(side) * multiple for side in cells)
        images, seeds = images[self.share], rng.integers(2**30, size=len(images))[self.share].copy()

        objects = [self.dataset.objects_in(image) for image in images]
        slots = (max(map(len, objects)) // SLOT_MULTIPLE + 1) * SLOT_MULTIPLE
        pixels = np.empty((len(images), height, width, 3), dtype=np.uint8)
        sizes = np.zeros((len(images), 2), dtype=np.float32)
        boxes = np.zeros((len(images), slots, 4), dtype=np.float32)
        labels = np.zeros((len(images), slots), dtype=np.int64)
        valid, ignored = np.zeros((2, len(images), slots), dtype=bool)
        pixels[:] = np.tile(np.round(np.multiply(self.rule.mean, 255)), (width, 1))
        regions = np.zeros((len(images), self.proposal_count, 4), dtype=np.float32)
        searching = self.proposals and not torch.utils.data.get_worker_info()
        proposed = ordered_map(self._proposals_in, images, usable_cores() if searching else 1)
        for row, (image, own, extra) in enumerate(zip(images, objects, proposed, strict=True)):
            view = random_view(
                self.dataset.path(image),
                np.concatenate([own["box"], extra]),
                self.scales[image] * factor,
                (width, height),
                self.recipe.augmentation,
                np.random.default_rng(seeds[row]),
            )
            sizes[row] = shown = view.pixels.shape[1::-1]
            pixels[row, : shown[1], : shown[0]] = view.pixels
            boxes[row, : len(own)], labels[row, : len(own)] = view.boxes[: len(own)], own["label"]
            regions[row, : len(extra)] = (view.boxes * view.recognisable[:, None])[len(own) :]
            valid[row, : len(own)] = view.recognisable[: len(own)] & ~own["crowd"]
            ignored[row, : len(own)] = ~valid[row, : len(own)]
        targets = Targets(*map(torch.from_numpy, (boxes, labels, valid, ignored, seeds)))
        given = torch.from_numpy(regions) if self.proposals else None
        return Batch(torch.from_numpy(pixels), torch.from_numpy(sizes), targets, given)
