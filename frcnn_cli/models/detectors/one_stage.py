"""The OverFeat-style baseline of Ren et al., 2017: every sliding window goes to the classifier."""

import torch
from torch import Tensor

from frcnn_cli.models.fast_rcnn import FastRCNN
from frcnn_cli.models.regions import Proposals
from frcnn_cli.models.trunk import Features
from frcnn_cli.ops.anchors import anchors_at, cell_anchors


class OneStage(FastRCNN):
    """The windows are an RPN's anchors, with nothing to rank or move them beforehand."""

    cell: Tensor

    def _add_proposer(self, pretrained: bool) -> None:
        rule = self.config.rpn
        cell = cell_anchors(rule.sizes[0], rule.ratios, rule.rounded_anchors)
        self.register_buffer("cell", cell, persistent=False)

    def regions(self, batch: Tensor, sizes: Tensor, features: Features) -> Proposals:
        stride = self.config.map_strides[0]
        rows, columns = batch.shape[2] // stride, batch.shape[3] // stride
        index = torch.arange(rows * columns * len(self.cell), device=batch.device)
        offset = self.config.rpn.anchor_offset
        windows = anchors_at(index, self.cell, columns, (stride, stride), offset)
        return Proposals.within(windows[None], sizes)
