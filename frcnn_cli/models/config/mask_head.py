"""The record of Mask R-CNN's branch."""

from frcnn_cli.models.config.parts import RoIAlignConfig
from frcnn_cli.models.config.record import Record


class MaskHeadConfig(Record, frozen=True):
    """A mask has twice the pooler's cells along each side."""

    pooler: RoIAlignConfig = RoIAlignConfig(size=14)
    width: int = 256
    upsampled_width: int | None = None
    """Of the deconvolution, where it differs from `width`."""
    convolutions: int = 4
    batch_norm: bool = False
    backbone_levels: int = 0
    """Pool from one map that joins the finest level with this many of the backbone's maps."""
    dilated: bool = False
    """Each convolution is residual and reaches twice as far as the last. Needs such a map."""
    class_specific: bool = True
    regions: int = 128
    """How many of an image's foreground regions train it."""
    snapped: bool = False
    """Paste a mask into its box moved out to whole pixels, as torchvision does."""
