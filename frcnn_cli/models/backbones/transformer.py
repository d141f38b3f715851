"""A plain vision transformer as the backbone (Li et al., 2022, ViTDet, section 3)."""

import torch.nn.functional as F
from torch import Tensor, nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones.base import Backbone, PretrainedPart
from frcnn_cli.models.backbones.extractors import create_classifier
from frcnn_cli.models.config import BackboneConfig

PATCH_STRIDE = 16


class PatchFeatures(PretrainedPart):
    """Maps `[N, 3, H, W]` to the last block's `[N, width, H / 16, W / 16]`.

    Where a patch is not 16 pixels, the image is resized so that it covers as much.
    """

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.network = create_classifier(name, pretrained, dynamic_img_size=True, num_classes=0)
        self.network.prune_intermediate_layers(1, prune_head=True)
        self.width: int = self.network.embed_dim
        self.patch: int = self.network.patch_embed.patch_size[0]

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = (side // PATCH_STRIDE for side in images.shape[2:])
        images = images[:, :, : rows * PATCH_STRIDE, : columns * PATCH_STRIDE]  # Whole cells.
        if self.patch != PATCH_STRIDE:
            size = (rows * self.patch, columns * self.patch)
            images = F.interpolate(images, size, mode="bilinear")
        tokens = self.network.forward_features(images)[:, self.network.num_prefix_tokens :]
        return tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)


class TransformerBackbone(Backbone):
    """The simple feature pyramid: every stride is resampled from the one last map."""

    def __init__(self, config: BackboneConfig, pretrained: bool) -> None:
        super().__init__()
        try:
            self.body = PatchFeatures(config.name, pretrained)
            self.body.eval()(self.body.probe())
        except (AssertionError, AttributeError, RuntimeError, TypeError):
            raise UsageError(f"'{config.name}' does not give patches at any image size.") from None
        self.body.requires_grad_(config.frozen_stride < PATCH_STRIDE)
        self.strides, width = config.strides, self.body.width
        self.channels = [width * min(s, PATCH_STRIDE) // PATCH_STRIDE for s in self.strides]
        self.resamplers = nn.ModuleList(_resampler(width, stride) for stride in self.strides)

    def forward(self, images: Tensor) -> list[Tensor]:
        patches = self.body(images)
        return [resample(patches) for resample in self.resamplers]


def _resampler(width: int, stride: int) -> nn.Module:
    """Max pooling to a coarser stride; to a finer one, deconvolutions that halve the width."""
    if stride >= PATCH_STRIDE:
        return nn.MaxPool2d(stride // PATCH_STRIDE) if stride > PATCH_STRIDE else nn.Identity()
    doubling = nn.ConvTranspose2d(width, width // 2, 2, 2)
    if 2 * stride == PATCH_STRIDE:
        return doubling
    return nn.Sequential(doubling, nn.GELU(), _resampler(width // 2, 2 * stride))
