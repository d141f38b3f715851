"""What the methods' records have in common, and what the rest of the program may ask of one."""

from typing import Any, Self

from msgspec.structs import replace

from frcnn_cli.models.config.heads import BoxHeadConfig, OutputConfig, RoIHeadConfig, RpnConfig
from frcnn_cli.models.config.input import InputConfig
from frcnn_cli.models.config.mask_head import MaskHeadConfig
from frcnn_cli.models.config.parts import (
    AnchorConfig,
    MatcherConfig,
    PoolerConfig,
    ProposalConfig,
    SamplerConfig,
)
from frcnn_cli.models.config.record import Record
from frcnn_cli.models.config.trunk import BackboneConfig, FpnConfig

MOST_LIGHT_PARAMETERS = 8_000_000
"""In the backbone: EfficientNet-B2 is light, and ResNet-18 is not."""


class DetectorConfig(Record, frozen=True, kw_only=True, tag_field="arch"):
    """Any detector. A method's record adds its heads, and is tagged with its `--arch`."""

    backbone: BackboneConfig
    neck: FpnConfig | None = FpnConfig()
    input: InputConfig = InputConfig()
    output: OutputConfig = OutputConfig()
    proposals: ProposalConfig | None = None
    """If given, the network takes its regions as an input."""

    @property
    def arch(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def map_strides(self) -> tuple[int, ...]:
        """Of the maps that the heads read."""
        several = self.neck and not self.neck.finest_only
        return self.backbone.strides if several else self.backbone.strides[:1]

    def with_sides(self, short_side: int | None, long_side: int | None = None) -> Self:
        return replace(self, input=self.input.with_sides(short_side, long_side))

    @property
    def scores_with_svms(self) -> bool:
        return False

    @property
    def masks(self) -> MaskHeadConfig | None:
        return None

    def without_masks(self) -> Any:
        """The design that gives the same boxes and no masks."""
        return self

    @property
    def anchors(self) -> AnchorConfig | None:
        return None

    def with_anchors(self, anchors: AnchorConfig) -> Self:
        raise TypeError(f"{self.arch} has no anchors.")

    @property
    def has_light_backbone(self) -> bool:
        """Counting the weights imports torch."""
        from frcnn_cli.models.backbones.extractors import count_parameters

        return count_parameters(self.backbone) <= MOST_LIGHT_PARAMETERS

    @property
    def is_light(self) -> bool:
        """Small enough for large batches and inputs."""
        return self.has_light_backbone

    @property
    def favours_onnx(self) -> bool:
        """On the CPU, small layers run faster in ONNX Runtime and large ones in torch."""
        return self.is_light

    def layers(self) -> tuple[object, ...]:
        """Equal where one design can take another's weights, whatever its sizes and counts."""
        return self.arch, replace(self.backbone, hard_swish=False), self.neck


class TwoStageConfig(DetectorConfig, frozen=True, kw_only=True):
    """A detector that scores regions."""

    pooler: PoolerConfig
    head: RoIHeadConfig

    @property
    def is_light(self) -> bool:
        return self.head.is_narrow and super().is_light

    @property
    def scores_with_svms(self) -> bool:
        return isinstance(self.head, BoxHeadConfig) and self.head.scoring == "svm"

    @property
    def favours_onnx(self) -> bool:
        return False  # With no RPN to thin them, the time goes on many regions.

    def layers(self) -> tuple[object, ...]:
        head = replace(self.head, matcher=MatcherConfig(), sampler=SamplerConfig(0, 0))
        return *super().layers(), self.pooler, head


class RpnDetectorConfig(TwoStageConfig, frozen=True, kw_only=True):
    """A detector whose regions come from a region proposal network."""

    rpn: RpnConfig = RpnConfig()

    @property
    def anchors(self) -> AnchorConfig:
        return self.rpn.anchors

    def with_anchors(self, anchors: AnchorConfig) -> Self:
        return self.with_rpn(anchors=anchors)

    def with_rpn(self, **changes: object) -> Self:
        return replace(self, rpn=replace(self.rpn, **changes))

    @property
    def favours_onnx(self) -> bool:
        return self.is_light

    def layers(self) -> tuple[object, ...]:
        rpn, cell = self.rpn, (len(self.anchors.ratios), len(self.anchors.sizes[0]))
        return *super().layers(), rpn.width, rpn.convolutions, rpn.separable, cell
