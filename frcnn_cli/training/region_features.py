"""A fine-tuned network's features of a training image's true boxes and proposals."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.images import load_picture
from frcnn_cli.geometry import Array, box_iou, box_sides
from frcnn_cli.inference.fusing import fuse_norms
from frcnn_cli.models.network import Network
from frcnn_cli.proposals.sources import ProposalSource


class Labelled(NamedTuple):
    objects: Array
    proposals: Array  # [R, 4]
    overlaps: Array  # [R, G]


class RegionFeatures:
    def __init__(self, model: Network, dataset: Dataset, proposals: ProposalSource) -> None:
        self.model = fuse_norms(copy.deepcopy(model).cpu()).to(model.preprocess.mean.device)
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
        model, rule = self.model, self.model.config.input
        picture, size = load_picture(
            self.dataset.path(image), lambda size: 2 * rule.scale_for(size)
        )
        picture = picture.resize(rule.resized(*size), Image.Resampling.BILINEAR)
        device = model.preprocess.mean.device
        pixels = torch.tensor(np.asarray(picture)[None], device=device)
        features = model.features(model.preprocess(pixels, picture.size)[0])
        regions = torch.tensor(boxes * np.tile(np.divide(picture.size, size), 2), device=device)
        parts = regions.float()[None].split(model.regions_at_once, dim=1)
        scored = [model.score(features, part) for part in parts]
        hidden, pooled = (torch.cat([each[field][0] for each in scored]) for field in (2, 3))
        return hidden.cpu().numpy(), pooled.cpu().numpy()
