"""Training batches. Each is a pure function of the seed and its step number."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from frcnn_cli.data.augment import MOSAIC_SCALE, View, quarters, random_view
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.media.images import Size
from frcnn_cli.geometry import Array, box_sides
from frcnn_cli.machine import usable_cores
from frcnn_cli.masks import MaskPatch
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.sources import ProposalSource
from frcnn_cli.training.collate import (
    Batch,
    Piece,
    Scene,
    blank_features,
    paint,
    paint_features,
    proposals_of,
    targets_of,
)
from frcnn_cli.training.framing import Framing, WholeImages
from frcnn_cli.training.mask_crops import crop_masks, with_boxes_from_masks
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.teacher import TEACHER_STRIDE, Teacher


class Draft(NamedTuple):
    """As much of a batch as a loader process can build."""

    batch: Batch
    unseen: list[Scene]
    """The pieces of each canvas whose teacher features are still zero."""


class Batches:
    """Landscape and portrait images go in separate batches, so little of a canvas is padding."""

    def __init__(
        self,
        dataset: Dataset,
        model: ModelConfig,
        recipe: Recipe,
        rank: int = 0,
        processes: int = 1,
        proposals: ProposalSource | None = None,
        teacher_device: torch.device | None = None,
        framing: Framing | None = None,
    ) -> None:
        self.input, self.proposals = model.input, proposals
        self.proposal_count = model.proposals.count if model.proposals else 0
        self.teacher = Teacher(recipe.teacher, teacher_device) if recipe.teacher else None
        self.with_masks = bool(model.masks)
        self.share = slice(rank, None, processes)
        self.dataset, self.recipe = dataset, recipe
        self.framing = framing or WholeImages(dataset, model.input)
        shown = np.repeat(np.arange(len(dataset)), self.framing.repeats)
        landscape = dataset.sizes[shown, 0] >= dataset.sizes[shown, 1]
        self.groups = [shown[side] for side in (landscape, ~landscape) if side.any()]
        self.resized = self.framing.resized
        self.median_sizes = [np.median(self.resized[group], axis=0) for group in self.groups]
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

    def __getitem__(self, step: int) -> Batch:
        return self.finish(self.draft(step))

    def finish(self, draft: Draft) -> Batch:
        """In the training process, which alone may use the teacher's GPU."""
        if self.teacher and draft.batch.teacher_features is not None:
            paint_features(draft.batch.teacher_features, draft.unseen, self.teacher)
        return draft.batch

    def _proposals_in(self, image: int) -> Array:
        if not self.proposals:
            return np.zeros((0, 4))
        boxes = self.proposals(self.dataset.path(image))[: self.proposal_count]
        return boxes[box_sides(boxes).all(axis=1)]

    def draft(self, step: int) -> Draft:
        epoch, place = divmod(step, self.per_epoch)
        if self._cached_order[0] != epoch:
            self._cached_order = (epoch, self._order(epoch))
        group, images = self._cached_order[1][place]
        rng = np.random.default_rng([self.recipe.seed, epoch, place, 1])
        factor = rng.choice(self.recipe.augmentation.canvas_scales)
        width, height = self._canvas(group, images, factor)
        images, seeds = images[self.share], rng.integers(2**30, size=len(images))[self.share].copy()

        searching = self.proposals and not torch.utils.data.get_worker_info()
        proposed = ordered_map(self._proposals_in, images, usable_cores() if searching else 1)
        scenes = [
            self._scene(image, regions, factor, (width, height), np.random.default_rng(seed))
            for image, regions, seed in zip(images, proposed, seeds, strict=True)
        ]
        features, unseen = None, []
        if self.teacher:
            features = blank_features(len(scenes), (width, height), self.teacher)
            unseen = paint_features(features, scenes, self.teacher)
        batch = Batch(
            *paint(scenes, (width, height), self.input.mean),
            targets_of(scenes, seeds, self.with_masks),
            proposals_of(scenes, self.proposal_count) if self.proposals else None,
            features,
        )
        return Draft(batch, unseen)

    def _canvas(self, group: int, images: NDArray[np.int64], factor: float) -> Size:
        """One size for the whole batch, whichever share of it this process takes."""
        augmentation, multiple = self.recipe.augmentation, self.input.pad_to_multiple
        if augmentation.whole_images:
            largest = self.resized[images].max(axis=0) * factor * augmentation.most_enlargement
            cells = np.ceil(np.round(largest) / multiple)
        else:
            cells = np.round(self.median_sizes[group] * factor / multiple)
        # Batch norm needs more than one cell of the coarsest map.
        width, height = (max(2, int(count)) * multiple for count in cells)
        return width, height

    def _scene(
        self, first: int, regions: Array, factor: float, canvas: Size, rng: np.random.Generator
    ) -> Scene:
        recipe, images, places = self.recipe.augmentation, [first], [((0, 0), canvas)]
        if recipe.mosaic and rng.random() < recipe.mosaic:
            images += rng.integers(len(self.dataset), size=3).tolist()
            places, factor = quarters(canvas, TEACHER_STRIDE, rng), factor * MOSAIC_SCALE
        return [
            self._piece(image, regions, factor, corner, room, rng)
            for image, (corner, room) in zip(images, places, strict=True)
        ]

    def _piece(
        self,
        image: int,
        regions: Array,
        factor: float,
        corner: Size,
        room: Size,
        rng: np.random.Generator,
    ) -> Piece:
        path, objects = self.dataset.path(image), self.dataset.objects_in(image)
        boxes, recipe = np.concatenate([objects["box"], regions]), self.recipe.augmentation
        scale, opener, focus, least_side = self.framing.shot(image, rng)
        view = random_view(path, boxes, scale * factor, room, recipe, rng, opener, focus)
        if least_side is not None:
            sides = box_sides(view.boxes)
            kept = sides.all(axis=1) & (sides.max(axis=1) > least_side)
            objects = objects[kept]
            view = view._replace(boxes=view.boxes[kept], recognisable=view.recognisable[kept])
        patches = self._masks_shown(image, objects, view) if self.with_masks or view.angle else []
        if view.angle:
            view = with_boxes_from_masks(view, patches)
        masks = crop_masks(view, patches) if self.with_masks else []
        return Piece(path, objects, view, *corner, masks)

    def _masks_shown(
        self, image: int, objects: NDArray[np.void], view: View
    ) -> list[tuple[int, MaskPatch]]:
        """Each with its place among `objects`. Only those in view are rasterised."""
        slots = np.flatnonzero(box_sides(view.boxes[: len(objects)]).all(axis=1))
        patches = replace(self.dataset, objects=objects[slots]).mask_patches_in(image)
        pairs = zip(slots.tolist(), patches, strict=True)
        return [(slot, patch) for slot, patch in pairs if patch and patch.pixels.size]
