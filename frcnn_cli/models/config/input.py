"""What a detector is, as plain data. Imports no torch.

Model files store every field. A field added later must default to the behaviour that models
had without it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

Architecture = Literal["faster-rcnn", "fast-rcnn", "sppnet", "rcnn", "rfcn", "one-stage"]
SearchMode = Literal["single", "fast", "quality"]
Schedule = Literal["joint", "alternating", "non-approximate"]

WITH_RPN = ("faster-rcnn", "rfcn")
CLASSIC_BACKBONES = ("zf", "alexnet")
WIDEST_LIGHT_HEAD = 512
MOST_LIGHT_PARAMETERS = 8_000_000
"""In the backbone: EfficientNet-B2 is light, and ResNet-18 is not."""


@dataclass(frozen=True)
class InputConfig:
    short_side: int = 800
    long_side: int = 1333
    antialias: bool = True
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    pad_to_multiple: int = 32
    scale_first: bool = False
    """Round the scale to a double before applying it, which can cost a side one pixel."""
    scales: tuple[int, ...] = ()
    """Short sides of an image pyramid. A region is read where it is nearest 224 pixels square."""

    def with_sides(self, short_side: int | None, long_side: int | None = None) -> "InputConfig":
        """Other limits. By default the long side keeps its proportion to the short one."""
        short_side = short_side or self.short_side
        long_side = long_side or round(short_side * self.long_side / self.short_side)
        return replace(self, short_side=short_side, long_side=long_side)

    def scale_for(self, size: tuple[int, int]) -> float:
        return min(self.short_side / min(size), self.long_side / max(size))

    def exact_size(
        self, width: int, height: int, number: Callable[[int], Any] = float, least: Any = min
    ) -> tuple[Any, Any]:
        """The resized width and height before rounding down. An export computes in tensors."""
        across, down = number(width), number(height)
        short = least(across, down)
        limits = ((number(self.short_side), short), (number(self.long_side), across + down - short))

        def scaled(side: Any) -> Any:
            if self.scale_first:
                return side * least(*(wanted / given for wanted, given in limits))
            return least(*(side * wanted / given for wanted, given in limits))

        return scaled(across), scaled(down)

    def resized(self, width: int, height: int) -> tuple[int, int]:
        across, down = self.exact_size(width, height)
        return max(1, int(across)), max(1, int(down))


@dataclass(frozen=True)
class BackboneConfig:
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


@dataclass(frozen=True)
class PyramidConfig:
    width: int = 256
    separable: bool = False
    """Depthwise 5x5, 1x1 and ReLU in place of each output's 3x3 convolution."""
    batch_norm: bool = False
    context: bool = False
    """Add the mean of the coarsest map to every level."""
    subsampled_level: bool = True
    """Give the RPN one more level, at twice the coarsest stride."""
    finest_only: bool = False
    """Give one map, the finest, for the methods that work on a single one."""


@dataclass(frozen=True)
class SamplingConfig:
    count: int
    foreground_share: float
    foreground_iou: float
    background_iou: float
    least_background_iou: float = 0.0
    """Fast R-CNN's crude mining: only regions near an object serve as background."""
    hardest: bool = False
    """Take the regions of highest loss (Shrivastava et al., 2016), and not a random draw."""


@dataclass(frozen=True)
class RpnConfig:
    sizes: tuple[tuple[float, ...], ...] = ((32,), (64,), (128,), (256,), (512,))
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    anchor_offset: float = 0.5
    rounded_anchors: bool = False
    inferred_strides: bool = False
    """Space anchors by the padded size over the map size, rounded down, not by the true stride."""
    width: int = 256
    convolutions: int = 1
    separable: bool = False
    train_top_per_level: int = 2000
    train_proposals: int = 2000
    top_per_level: int = 1000
    proposals: int = 1000
    nms_iou: float = 0.7
    min_side: float = 1e-3
    min_objectness: float = 0.0
    sampling: SamplingConfig = SamplingConfig(256, 0.5, 0.7, 0.3)
    smooth_l1_beta: float = 1 / 9
    balance: float = 10.0
    """The paper's lambda. Under its divisors, 10 weighs the two losses about equally."""
    ignores_outside: bool = False
    """Anchors that cross the image's border take no part in the loss."""
    shared: bool = True
    """Otherwise the RPN has a trunk of its own."""
    uses_scores: bool = True
    """Otherwise anchors are picked by lot, with no NMS."""
    uses_deltas: bool = True
    """Otherwise the anchors themselves are proposed."""


@dataclass(frozen=True)
class ProposalConfig:
    """Proposals that come from outside the network: by default, from selective search."""

    mode: SearchMode = "fast"
    count: int = 2000


@dataclass(frozen=True)
class PoolingConfig:
    kind: Literal["align", "max"] = "align"
    size: int = 7
    grids: tuple[int, ...] = ()
    """SPP-net's pyramid of grids, in place of `size`."""
    crop_side: int = 227
    """R-CNN warps each region to this many pixels."""
    samples: int = 2
    aligned: bool = True
    finest_size: float = 56.0
    """The finest level pools boxes up to twice this side."""
    levels: int | None = None
    """Pool from this many of the finest levels only."""


@dataclass(frozen=True)
class HeadConfig:
    kind: Literal["mlp", "alexnet-fc", "vgg-fc", "resnet-c5"] = "mlp"
    """All but `mlp` run the backbone's own last layers on each region."""
    convolutions: int = 0
    """3x3 convolutions, with batch norm, before the `mlp` kind's fully connected layers."""
    widths: tuple[int, ...] = (1024, 1024)
    layer_norm: bool = False
    shortcut_width: int = 0
    """Also read this many channels straight off the backbone's last map, averaged over the box."""
    dropout: float = 0.0
    scoring: Literal["softmax", "svm"] = "softmax"
    regression: Literal["hidden", "pooled", "none"] = "hidden"
    """What boxes are refined from: the last hidden layer, or the pooled map as in R-CNN."""
    class_specific_boxes: bool = True
    delta_weights: tuple[float, float] = (10.0, 5.0)
    sampling: SamplingConfig = SamplingConfig(512, 0.25, 0.5, 0.5)
    smooth_l1_beta: float = 1 / 9


@dataclass(frozen=True)
class OutputConfig:
    score_floor: float = 0.01
    nms_iou: float = 0.5
    min_side: float = 0.01
    max_detections: int = 100
    voting_iou: float | None = None
    """Move each detection to the mean of its class's boxes that overlap it this much."""
    soft_sigma: float | None = None
    """Lower the scores of detections that overlap a better one, yet too little for NMS."""
    objectness_power: float = 0.0
    """Multiply each score by this power of its region's score in the RPN."""


@dataclass(frozen=True)
class ModelConfig:
    backbone: BackboneConfig
    input: InputConfig = InputConfig()
    pyramid: PyramidConfig | None = PyramidConfig()
    rpn: RpnConfig = RpnConfig()
    pooling: PoolingConfig = PoolingConfig()
    head: HeadConfig = HeadConfig()
    output: OutputConfig = OutputConfig()
    arch: Architecture = "faster-rcnn"
    proposals: ProposalConfig | None = None
    """If given, the network takes its regions as an input."""

    def layers(self) -> tuple[object, ...]:
        """Equal where one design can take another's weights, whatever its sizes and counts."""
        rpn = self.rpn
        proposer = (rpn.width, rpn.convolutions, rpn.separable, len(rpn.ratios), len(rpn.sizes[0]))
        head = replace(self.head, sampling=HeadConfig.sampling)
        backbone = replace(self.backbone, hard_swish=False)
        return self.arch, backbone, self.pyramid, proposer, self.pooling, head

    @property
    def map_strides(self) -> tuple[int, ...]:
        """Of the maps that regions are proposed on and pooled from."""
        several = self.pyramid and not self.pyramid.finest_only
        return self.backbone.strides if several else self.backbone.strides[:1]

    @property
    def is_light(self) -> bool:
        """A narrow head on a small backbone. Counting the backbone's weights imports torch."""
        from frcnn_cli.models.extractors import count_parameters

        narrow = bool(self.head.widths) and max(self.head.widths) <= WIDEST_LIGHT_HEAD
        return narrow and count_parameters(self.backbone) <= MOST_LIGHT_PARAMETERS

    @property
    def pools_from_tiny_map(self) -> bool:
        finest, *others = self.map_strides[: self.pooling.levels]
        return not others and self.input.short_side * self.input.long_side <= 256 * finest**2
