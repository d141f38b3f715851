"""The records of the RPN and the RoI heads."""

from typing import Literal

from frcnn_cli.models.config.parts import AnchorConfig, BoxCoderConfig, MatcherConfig, SamplerConfig
from frcnn_cli.models.config.record import Record

WIDEST_NARROW_HEAD = 512


class RpnConfig(Record, frozen=True):
    anchors: AnchorConfig = AnchorConfig()
    """Levels beyond the trunk's maps are subsampled from its coarsest, as FPN's P6 is."""
    width: int = 256
    convolutions: int = 1
    separable: bool = False
    train_pre_nms_top_n: int = 2000
    train_post_nms_top_n: int = 2000
    pre_nms_top_n: int = 1000
    """For each level."""
    post_nms_top_n: int = 1000
    nms_iou: float = 0.7
    min_side: float = 1e-3
    min_objectness: float = 0.0
    matcher: MatcherConfig = MatcherConfig(0.7, 0.3, allow_low_quality_matches=True)
    sampler: SamplerConfig = SamplerConfig(256, 0.5)
    smooth_l1_beta: float = 1 / 9
    balance: float = 10.0
    """The paper's lambda. Under its divisors, 10 weighs the two losses about equally."""
    ignores_outside: bool = False
    """Anchors that cross the image's border take no part in the loss."""
    coordinate_gradient: float = 0.0
    """How much of the second stage's gradient reaches the deltas through the proposals."""
    shared: bool = True
    """Otherwise the RPN has a trunk of its own."""
    uses_scores: bool = True
    """Otherwise anchors are picked by lot, with no NMS."""
    uses_deltas: bool = True
    """Otherwise the anchors themselves are proposed."""


class MlpConfig(Record, frozen=True, tag="mlp"):
    """New fully connected layers on each region."""

    widths: tuple[int, ...] = (1024, 1024)
    convolutions: int = 0
    """3x3 convolutions, with batch norm, that come first."""
    layer_norm: bool = False
    dropout: float = 0.0


class ClassifierTailConfig(Record, frozen=True, tag="classifier-tail"):
    """The backbone's own last layers on each region."""

    layers: Literal["alexnet-fc", "vgg-fc", "resnet-c5"]
    dropout: float = 0.0


class RoIHeadConfig(Record, frozen=True, kw_only=True):
    """How any second stage labels its regions and codes their boxes."""

    matcher: MatcherConfig = MatcherConfig()
    sampler: SamplerConfig = SamplerConfig(512, 0.25)
    box_coder: BoxCoderConfig = BoxCoderConfig()
    smooth_l1_beta: float = 1 / 9

    @property
    def is_narrow(self) -> bool:
        raise NotImplementedError


class BoxHeadConfig(RoIHeadConfig, frozen=True, kw_only=True):
    """Layers that run on each region."""

    hidden: MlpConfig | ClassifierTailConfig = MlpConfig()
    shortcut_width: int = 0
    """Also read this many channels straight off the backbone's last map, averaged over the box."""
    scoring: Literal["softmax", "svm"] = "softmax"
    regression: Literal["hidden", "pooled", "none"] = "hidden"
    """What boxes are refined from: the last hidden layer, or the pooled map as in R-CNN."""
    class_specific_boxes: bool = True

    @property
    def is_narrow(self) -> bool:
        return isinstance(self.hidden, MlpConfig) and max(self.hidden.widths) <= WIDEST_NARROW_HEAD


class ScoreMapsConfig(RoIHeadConfig, frozen=True, kw_only=True):
    """R-FCN's layers, which run on the whole map."""

    width: int = 1024
    shortcut_width: int = 0
    """Also read this many channels straight off the backbone's last map."""

    @property
    def is_narrow(self) -> bool:
        return self.width <= WIDEST_NARROW_HEAD


class OutputConfig(Record, frozen=True):
    """How scored boxes become detections."""

    score_threshold: float = 0.01
    nms_iou: float = 0.5
    min_side: float = 0.01
    max_detections: int = 100
    voting_iou: float | None = None
    """Move each detection to the mean of its class's boxes that overlap it this much."""
    soft_sigma: float | None = None
    """Lower the scores of detections that overlap a better one, yet too little for NMS."""
    objectness_power: float = 0.0
    """Multiply each score by this power of its region's score in the RPN."""
