"""A fine-tuned network's features of a training image's true boxes and proposals."""

import copy
from typing import NamedTuple

import numpy as np
import torch

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import Array, box_iou, box_sides
from frcnn_cli.inference.backends.base import load_input
from frcnn_cli.inference.fusing import fuse_norms
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.heads.standard_roi_heads import StandardRoIHeads
from frcnn_cli.proposals.sources import ProposalSource


class Labelled(NamedTuple):
    objects: Array
    proposals: Array  # [R, 4]
    overlaps: Array  # [R, G]


class RegionFeatures:
    def __init__(self, model: DetectionModel, dataset: Dataset, proposals: ProposalSource) -> None:
        fused = fuse_norms(copy.deepcopy(model).cpu()).to(model.preprocess.mean.device)
        assert isinstance(fused, TwoStageDetector) and isinstance(fused.roi_heads, StandardRoIHeads)
        self.model, self.roi_heads = fused, fused.roi_heads
        self.dataset, self.proposals = dataset, proposals

    def regions(self, image: int) -> Labelled:
        assert self.model.config.proposals
        objects = self.dataset.objects_in(image)
        boxes = self.proposals(self.dataset.path(image))[: self.model.config.proposals.count]
        boxes = boxes.clip(0, np.tile(self.dataset.sizes[image], 2))
        boxes = boxes[box_sides(boxes).all(axis=1)]
        return Labelled(objects, boxes, box_iou(boxes[:, None], objects["box"]))

    @torch.inference_mode()
    def of(self, image: int, boxes: Array) -> tuple[Array, Array]:
        """The last hidden layer (the paper's fc7) and the pooled map (its pool5), box by box."""
        model, device = self.model, self.model.preprocess.mean.device
        picture, size = load_input(self.dataset.path(image), model.config.input)
        resized = model.config.input.resized(*size)
        pixels = torch.tensor(np.asarray(picture)[None], device=device)
        features = model.features(model.preprocess(pixels, resized).batch)
        regions = torch.tensor(boxes * np.tile(np.divide(resized, size), 2)).float().to(device)
        hidden, pooled = self.roi_heads.describe(features, regions[None])
        return hidden[0].cpu().numpy(), pooled[0].cpu().numpy()
