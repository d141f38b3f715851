"""From uint8 pictures to the tensor that a backbone takes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.models.config import InputConfig


class Preprocess(nn.Module):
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

    def forward(self, images: Tensor, size: tuple[int, int] | None = None) -> tuple[Tensor, Tensor]:
        """Resize, normalise and pad `[N, H, W, 3]`. Also gives the `[N, 2]` sizes unpadded.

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
        return batch, size_rows(images, width, height)


def size_rows(batch: Tensor, width: int, height: int) -> Tensor:
    """`[width, height]` for each image, filled in on its device with no copy from the host."""
    ones = batch.new_ones(batch.shape[0], dtype=torch.float32)
    return torch.stack([ones * width, ones * height], dim=1)
