"""What may be changed in a trained model as it is loaded. Imports no torch."""

from dataclasses import dataclass

from msgspec.structs import replace

from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import (
    BoxHeadConfig,
    DenseConfig,
    ModelConfig,
    ProposalConfig,
    RpnConfig,
    RpnDetectorConfig,
    SearchMode,
    TwoStageConfig,
)

MOST_PROPOSALS = 20_000


@dataclass(frozen=True)
class Overrides:
    svd: tuple[int, ...] | None = None
    """The ranks that the fc layers are cut to; empty for the default ones."""
    proposal_count: int | None = None
    outside_proposals: bool = False
    """Give a model that finds its own regions others instead."""
    mode: SearchMode | None = None
    rpn_scores: bool = True
    rpn_regression: bool = True
    box_regression: bool = True
    size: tuple[int, int | None] | None = None
    """The input's short side, and perhaps its long one."""
    nms_iou: float | None = None

    def __post_init__(self) -> None:
        if self.proposal_count is not None and not 0 < self.proposal_count <= MOST_PROPOSALS:
            raise UsageError(f"The proposal count must be from 1 to {MOST_PROPOSALS:,}.")
        if min(self.svd or [1]) < 1:
            raise UsageError("An SVD rank must be 1 or more.")

    def apply(self, config: ModelConfig) -> ModelConfig:
        if self.size:
            config = config.with_sides(*self.size)
        if self.nms_iou is not None:
            config = replace(config, output=replace(config.output, nms_iou=self.nms_iou))
        if not isinstance(config, DenseConfig):
            return self._applied_to_stages(config)
        if self != Overrides(svd=self.svd, size=self.size, nms_iou=self.nms_iou):
            raise UsageError(
                f"{config.arch} is a dense detector, with no proposals, RPN or second stage."
            )
        return config

    def _applied_to_stages(self, config: ModelConfig) -> ModelConfig:
        if self.outside_proposals and not config.proposals:
            config = replace(config, proposals=ProposalConfig())
        if not self.box_regression:
            config = _without_regression(config)
        if self.mode and not config.proposals:
            raise UsageError("--mode is selective search's, which this model does not use.")
        if isinstance(config, RpnDetectorConfig) and not config.proposals:
            return replace(config, rpn=self._applied_to_rpn(config.rpn))
        if not (self.rpn_scores and self.rpn_regression):
            raise UsageError("No RPN proposes this model's regions, so none can be switched off.")
        if outside := config.proposals:
            mode, count = self.mode or outside.mode, self.proposal_count or outside.count
            return replace(config, proposals=ProposalConfig(mode, count))
        if self.proposal_count:
            raise UsageError("A one-stage model scores every window; it has no proposal count.")
        return config

    def _applied_to_rpn(self, rpn: RpnConfig) -> RpnConfig:
        if count := self.proposal_count:
            before = max(rpn.pre_nms_top_n, count * rpn.pre_nms_top_n // rpn.post_nms_top_n)
            rpn = replace(rpn, post_nms_top_n=count, pre_nms_top_n=min(before, MOST_PROPOSALS))
        return replace(
            rpn,
            uses_scores=rpn.uses_scores and self.rpn_scores,
            uses_deltas=rpn.uses_deltas and self.rpn_regression,
        )


def _without_regression(config: ModelConfig) -> ModelConfig:
    if not (isinstance(config, TwoStageConfig) and isinstance(config.head, BoxHeadConfig)):
        raise UsageError(f"The box regression of {config.arch} cannot be switched off.")
    return replace(config, head=replace(config.head, regression="none"))
