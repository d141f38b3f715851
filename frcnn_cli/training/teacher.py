"""Distillation: the backbone also learns to give a vision transformer's patch features."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.data.augment import View
from frcnn_cli.data.image_cache import cached
from frcnn_cli.data.media.images import Size, load_picture, read_header
from frcnn_cli.geometry import Array
from frcnn_cli.models.backbones.extractors import create_classifier
from frcnn_cli.ops.boxes import TINY

PATCHES = 320
"""About how many patches the teacher cuts an image into."""
TEACHER_STRIDE = 16
"""The pixels of a canvas to each cell of teacher features."""
IMITATION_WEIGHT = 8.0
"""At this weight, the imitation loss's gradient in the backbone is about 2/3 of the detector's."""


def _patches_per_pixel(size: Size) -> float:
    return math.sqrt(PATCHES / math.prod(size))


class NotSeenYet(Exception):
    """A loader process wants features that only the teacher's GPU should compute."""


class Teacher:
    """Sees each image once, unaugmented: it costs more than the student's whole step.

    On a GPU it works in the training process alone; loader processes read what it has cached.
    """

    def __init__(self, name: str, device: torch.device | None = None) -> None:
        self.name, self.device = name, device or torch.device("cpu")
        self.on_gpu = self.device.type != "cpu"
        self.network = create_classifier(name, True, dynamic_img_size=True).eval().to(self.device)
        self.width: int = self.network.num_features

    def __getstate__(self) -> dict[str, Any]:
        """What a loader process gets where it is not forked."""
        return vars(self) | ({"network": None} if self.on_gpu else {})

    @torch.inference_mode()
    def _look(self, path: Path) -> Array:
        if self.on_gpu and torch.utils.data.get_worker_info():
            raise NotSeenYet
        patch, facts = self.network.patch_embed.patch_size[0], self.network.pretrained_cfg
        image, size = load_picture(path, lambda size: patch * _patches_per_pixel(size))
        cells = [max(1, round(side * _patches_per_pixel(size))) for side in size]
        pixels = np.asarray(image.resize((cells[0] * patch, cells[1] * patch))) / 255
        batch = torch.from_numpy((pixels - facts["mean"]) / facts["std"]).float().permute(2, 0, 1)
        tokens = self.network.forward_features(batch[None].to(self.device))
        tokens = tokens[0, self.network.num_prefix_tokens :]
        return tokens.reshape(cells[1], cells[0], -1).half().cpu().numpy()

    def features(self, path: Path) -> Array:
        """`[rows, columns, width]`, spanning the whole image."""
        return cached(f"teachers/{self.name}-{PATCHES}", path, self._look)

    def features_under(self, path: Path, view: View) -> Tensor:
        """The features under each whole cell of a view: `[width, rows, columns]`."""
        height, width = view.pixels.shape[:2]
        x1, y1, x2, y2 = (2 * view.window - 1).tolist()
        cell = TEACHER_STRIDE
        across, down = (
            start + (torch.arange(side // cell) + 0.5) * cell / side * (end - start)
            for start, end, side in ((x1, x2, width), (y1, y2, height))
        )
        grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=2)
        if view.angle:
            grid = _rotated_grid(view, grid.shape[:2], read_header(path).size)
        features = torch.from_numpy(self.features(path)).float().permute(2, 0, 1)
        under = F.grid_sample(features[None], grid[None], "bilinear", "border", False)[0]
        return under * (grid.abs() <= 1).all(dim=2)


def _rotated_grid(view: View, shape: Sequence[int], size: Size) -> Tensor:
    """Where each cell's middle lies in the image of `size`, from -1 to 1."""
    cells = (np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5) * TEACHER_STRIDE
    back = np.linalg.inv(view.placement)
    return torch.from_numpy(2 * (cells @ back[:2, :2].T + back[:2, 2]) / size - 1).float()


class Imitation(nn.Module):
    """Reads the teacher's features off the backbone's coarse maps. It is no part of the model."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.readers = nn.ModuleList(nn.Conv2d(each, width, 1) for each in channels[-2:])

    def forward(self, maps: Sequence[Tensor], wanted: Tensor) -> Tensor:
        """The mean cosine distance to the teacher's features, which are zero over padding."""
        guess = sum(
            F.interpolate(reader(level), wanted.shape[2:], mode="bilinear")
            for reader, level in zip(self.readers, maps[-2:], strict=True)
        )
        assert isinstance(guess, Tensor)
        guess, length = guess.float(), wanted.norm(dim=1)
        cosine = (guess * wanted).sum(dim=1) / (guess.square().sum(dim=1).sqrt() * length + TINY)
        return IMITATION_WEIGHT * ((1 - cosine) * (length > 0)).mean()
