"""What may be changed in a trained model as it is loaded. Imports no torch."""

from dataclasses import dataclass, replace

from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import WITH_RPN, ModelConfig, ProposalConfig, SearchMode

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

    def __post_init__(self) -> None:
        if self.proposal_count is not None and not 0 < self.proposal_count <= MOST_PROPOSALS:
            raise UsageError(f"The proposal count must be from 1 to {MOST_PROPOSALS:,}.")
        if min(self.svd or [1]) < 1:
            raise UsageError("An SVD rank must be 1 or more.")

    def apply(self, config: ModelConfig) -> ModelConfig:
        outside, rpn = config.proposals, config.rpn
        if self.outside_proposals:
            outside = outside or ProposalConfig()
        has_rpn = config.arch in WITH_RPN and not outside
        if not (has_rpn or (self.rpn_scores and self.rpn_regression)):
            raise UsageError("No RPN proposes this model's regions, so none can be switched off.")
        if self.mode and not outside:
            raise UsageError("--mode is selective search's, which this model does not use.")
        if self.proposal_count and not (has_rpn or outside):
            raise UsageError("A one-stage model scores every window; it has no proposal count.")
        if not self.box_regression and config.arch == "rfcn":
            raise UsageError("R-FCN's box regression cannot be switched off.")
        if outside:
            outside = ProposalConfig(
                self.mode or outside.mode, self.proposal_count or outside.count
            )
        elif self.proposal_count:
            most = max(rpn.top_per_level, self.proposal_count * rpn.top_per_level // rpn.proposals)
            rpn = replace(
                rpn, proposals=self.proposal_count, top_per_level=min(most, MOST_PROPOSALS)
            )
        rpn = replace(
            rpn,
            uses_scores=rpn.uses_scores and self.rpn_scores,
            uses_deltas=rpn.uses_deltas and self.rpn_regression,
        )
        head = config.head if self.box_regression else replace(config.head, regression="none")
        return replace(config, rpn=rpn, head=head, proposals=outside)
