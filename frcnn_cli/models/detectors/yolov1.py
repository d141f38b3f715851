"""YOLO (Redmon et al., 2016): each cell of a grid regresses a few boxes and one set of classes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import YoloV1Config
from frcnn_cli.models.detectors.dense import DenseDetector, HeadOutputs, Level, per_image
from frcnn_cli.models.heads.anchor_rows import AnchorRows
from frcnn_cli.models.heads.yolo_layers import LEAK, wide_layers
from frcnn_cli.models.losses import Losses
from frcnn_cli.models.parts.anchor_generator import ShapeGenerator
from frcnn_cli.models.structures import Features
from frcnn_cli.models.trunk import Trunk
from frcnn_cli.ops.boxes import centres, paired_iou, sides
from frcnn_cli.ops.matching import Targets, match, owners, owns
from frcnn_cli.ops.select import take


class ConnectedLayers(nn.Sequential):
    """Brings a map to the grid's size, and all of that to one vector, as `[N, width, 1, 1]`."""

    def __init__(self, channels: int, grid: int, width: int) -> None:
        super().__init__(
            nn.Conv2d(channels, channels, 3, 2, 1),
            nn.LeakyReLU(LEAK, inplace=True),
            nn.Flatten(),
            nn.Linear(channels * grid**2, width),
            nn.LeakyReLU(LEAK),
            nn.Dropout(),
            nn.Unflatten(1, (width, 1, 1)),
        )
        self.cells = (2 * grid, 2 * grid)

    def forward(self, input: Tensor) -> Tensor:
        fits = input.shape[2:] == self.cells
        return super().forward(input if fits else F.interpolate(input, self.cells))


class YoloV1Head(nn.Module):
    """A cell's row has each box's x, y, root width, root height and confidence, then classes."""

    def __init__(self, channels: int, config: YoloV1Config, class_count: int) -> None:
        super().__init__()
        self.grid, self.boxes, width = config.grid, config.boxes_per_cell, config.hidden.width
        self.hidden = wide_layers(channels, config.hidden.depth, config.hidden)
        if self.grid:
            self.hidden.append(ConnectedLayers(width, self.grid, config.connected_width))
            width = config.connected_width
        # The boxes start at different sizes, so that each finds objects that it fits best.
        roots = [(number + 1.5) / (self.boxes + 2) for number in range(self.boxes)]
        biases = [each for root in roots for each in (0.0, 0.0, root, root, 0.0)]
        biases += [1 / class_count] * class_count
        self.rows = AnchorRows(width, 1, (self.grid or 1) ** 2, biases, 5 * self.boxes)

    def forward(self, features: Features) -> HeadOutputs:
        rows = self.rows(self.hidden(features.maps[-1]))
        if self.grid:
            rows = rows.reshape(-1, self.grid, self.grid, 1, rows.shape[4])
        boxes = rows[..., 0, : 5 * self.boxes].unflatten(3, (self.boxes, 5))
        classes = torch.cat([rows[..., 5 * self.boxes :]] * self.boxes, dim=3)
        return [(torch.cat([boxes[..., 4:], classes], dim=4), boxes[..., :4])]


class YoloV1(DenseDetector):
    """It has no priors: every anchor is the whole input, of which a box's sides are shares."""

    config: YoloV1Config

    def __init__(self, config: YoloV1Config, class_count: int, pretrained: bool = False):
        trunk = Trunk(config, pretrained)
        head = YoloV1Head(trunk.backbone.channels[-1], config, class_count)
        whole = config.input.stretch_to or (config.input.short_side, config.input.short_side)
        anchors = ShapeGenerator(((whole,) * config.boxes_per_cell,), config.takes_one_size)
        super().__init__(config, trunk, head, anchors, trunk.spec.strides[-1:])
        self.cell = [side / config.grid if config.grid else self.strides[0] for side in whole]

    def class_scores(self, logits: Tensor) -> Tensor:
        """The outputs are linear, so they are kept within the range of a probability."""
        return (logits[..., :1].relu() * logits[..., 1:].relu()).clamp(max=1)

    def decode(self, deltas: Tensor, anchors: Tensor, level: int) -> Tensor:
        shift = torch.stack([deltas[..., 0] * self.cell[0], deltas[..., 1] * self.cell[1]], dim=-1)
        centre, half = centres(anchors) + shift, deltas[..., 2:].square() * sides(anchors) / 2
        return torch.cat([centre - half, centre + half], dim=-1)

    def level_losses(self, levels: list[Level], sizes: Tensor, targets: Targets) -> Losses:
        """Sums of squares (equation 3). A cell learns one object, with its best-fitting box."""
        ((logits, deltas, grid),), config = levels, self.config
        boxes, each = self.all_boxes(levels).detach(), config.boxes_per_cell
        cell, offset = grid.cell_of(centres(targets.boxes))
        learns = owns(owners(cell, targets.valid, boxes.shape[1] // each), cell)
        rivals = cell.unsqueeze(2) * each + torch.arange(each, device=cell.device)
        guesses = take(boxes, rivals.flatten(1)).unflatten(1, (-1, each))
        overlap, best = paired_iou(guesses, targets.boxes.unsqueeze(2)).max(dim=2)
        place = cell * each + best
        roots = (sides(targets.boxes) / sides(grid.cell[0])).sqrt()
        box_errors = take(deltas, place) - torch.cat([offset - 0.5, roots], dim=2)
        own = take(logits, place)
        is_label = targets.labels.unsqueeze(2) == torch.arange(own.shape[2] - 1, device=own.device)
        class_errors = own[..., 1:] - is_label.float()
        # No IoU reaches 2, so this leaves out only the boxes in crowds.
        empty = match(boxes, targets, 2, 2, False).background
        empty = empty & (owners(place, learns, boxes.shape[1]) < 0)
        return {
            "object": per_image((own[..., 0] - overlap).square(), learns),
            "no_object": per_image(config.no_object_weight * logits[..., 0].square(), empty),
            "class": per_image(class_errors.square().sum(dim=2), learns),
            "box": per_image(config.coordinate_weight * box_errors.square().sum(dim=2), learns),
        }
