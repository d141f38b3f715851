"""The records of the backbone and the neck."""

from frcnn_cli.models.config.darknet import DARKNET, DarknetLayer
from frcnn_cli.models.config.record import Record

CLASSIC_BACKBONES = ("zf", "alexnet")
SSD_VGG, SSD_MOBILENET, SSD_REDUCED_MOBILENET = "ssd-vgg16", "ssdlite", "ssdlite-reduced"
OWN_BACKBONES = (*CLASSIC_BACKBONES, DARKNET, SSD_VGG, SSD_MOBILENET, SSD_REDUCED_MOBILENET)


class BackboneConfig(Record, frozen=True):
    """`name` is one of `OWN_BACKBONES`, or a timm convolutional net or vision transformer."""

    name: str
    strides: tuple[int, ...] = (4, 8, 16, 32)
    frozen_stride: int = 4
    """Pretrained layers that work at this stride or a finer one are not trained."""
    frozen_norms: bool = True
    """Keep batch norm's pretrained statistics; detection batches are small for estimating them."""
    torchvision_layers: tuple[str, ...] = ()
    """If given, `name` is torchvision's and not timm's, and these layers give the maps."""
    even_padding: bool = False
    """Pad a port from TensorFlow alike on all sides, which lets its norms fold."""
    final_convolution: bool = False
    """Pass the coarsest map through the 1x1 layer that ends an EfficientNet."""
    hard_swish: bool = False
    """In place of SiLU, which it is close to. CPU runtimes fuse it into the convolution."""
    dilated: bool = False
    """Dilate the stages past the first of `strides`, which then repeats, and do not shrink them."""
    darknet_layers: tuple[DarknetLayer, ...] = ()
    """What the backbone named `DARKNET` is made of."""


class FpnConfig(Record, frozen=True, tag="fpn"):
    """A feature pyramid network."""

    width: int = 256
    separable: bool = False
    """Depthwise 5x5, 1x1 and ReLU in place of each output's 3x3 convolution."""
    batch_norm: bool = False
    context: bool = False
    """Add the mean of the coarsest map to every level."""
    finest_only: bool = False
    """Give one map, the finest, for the methods that work on a single one."""
