"""From uint8 pictures to the tensor that a backbone takes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import InputConfig
from frcnn_cli.models.structures import Prediction
from frcnn_cli.ops.boxes import rescale


class Inputs(NamedTuple):
    """Images as a detector takes them, and the way back to their own pixels."""

    batch: Tensor  # [N, 3, H, W], resized, normalised and padded
    sizes: Tensor  # [N, 2], each image's extent in `batch`
    original_sizes: Tensor  # [N, 2]
    proposals: Tensor | None = None  # [N, R, 4], in the pixels of `batch`

    def restore(self, found: Prediction) -> Prediction:
        return found | {"boxes": rescale(found["boxes"], self.sizes, self.original_sizes)}


class Preprocess(nn.Module):
    """Resizes, normalises and pads inside the model, so that an export does too."""

    mean: Tensor
    gain: Tensor

    def __init__(self, config: InputConfig) -> None:
        super().__init__()
        self.config = config
        mean, std = (255 * torch.tensor(v).reshape(3, 1, 1) for v in (config.mean, config.std))
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("gain", 1 / std, persistent=False)

    def normalise(self, pixels: Tensor) -> Tensor:
        """`[N, 3, H, W]` values from 0 to 255, centred and scaled."""
        return (pixels - self.mean) * self.gain

    def forward(
        self, images: Tensor, size: tuple[int, int] | None = None, proposals: Tensor | None = None
    ) -> Inputs:
        """Takes uint8 RGB `[N, H, W, 3]`, and any `[N, R, 4]` proposals in those pixels.

        An export passes `size`, the resized width and height, which it has to leave symbolic.
        """
        width, height = size or self.config.resized(images.shape[2], images.shape[1])
        pixels = F.interpolate(
            images.permute(0, 3, 1, 2).contiguous().float(),  # Planes resize twice as fast.
            size=(height, width),
            mode="bilinear",
            antialias=self.config.antialias,
        )
        step = self.config.pad_to_multiple
        right, bottom = ((side + step - 1) // step * step - side for side in (width, height))
        batch = F.pad(self.normalise(pixels), (0, right, 0, bottom))
        sizes = _size_rows(images, width, height)
        original = _size_rows(images, images.shape[2], images.shape[1])
        resized = None if proposals is None else rescale(proposals, original, sizes)
        return Inputs(batch, sizes, original, resized)


def _size_rows(batch: Tensor, width: int, height: int) -> Tensor:
    """`[width, height]` for each image, filled in on its device with no copy from the host."""
    ones = batch.new_ones(batch.shape[0], dtype=torch.float32)
    return torch.stack([ones * width, ones * height], dim=1)
