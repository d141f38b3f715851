"""The records of the anchor generator, matcher, sampler, box coder and poolers."""

from typing import Literal

from frcnn_cli.models.config.record import Record

SearchMode = Literal["single", "fast", "quality"]


class ProposalConfig(Record, frozen=True):
    """Proposals that come from outside the network: by default, from selective search."""

    mode: SearchMode = "fast"
    count: int = 2000


class AnchorConfig(Record, frozen=True):
    sizes: tuple[tuple[float, ...], ...] = ((32,), (64,), (128,), (256,), (512,))
    """In pixels, for each level from the finest."""
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    """Height over width."""
    offset: float = 0.5
    """Where in its cell an anchor's centre lies."""
    rounded: bool = False
    inferred_strides: bool = False
    """Space anchors by the padded size over the map size, rounded down, not by the true stride."""

    @property
    def per_cell(self) -> int:
        return len(self.sizes[0]) * len(self.ratios)


class MatcherConfig(Record, frozen=True):
    foreground_iou: float = 0.5
    background_iou: float = 0.5
    least_background_iou: float = 0.0
    """Fast R-CNN's crude mining: only regions near an object serve as background."""
    allow_low_quality_matches: bool = False
    """Each true box's best candidates are foreground, whatever their IoU."""


class SamplerConfig(Record, frozen=True):
    count: int
    """For each image."""
    foreground_fraction: float
    ohem: bool = False
    """Online hard example mining: the `count` of highest loss, and not a random draw."""


class BoxCoderConfig(Record, frozen=True):
    """The factors on the deltas: the inverses of their expected deviations."""

    shift_weight: float = 10.0
    growth_weight: float = 5.0


class PoolerConfig(Record, frozen=True):
    """What gives each region features of one fixed shape."""


class RoIPoolConfig(PoolerConfig, frozen=True, tag="roi-pool"):
    size: int = 7
    finest_size: float = 56.0
    """The finest level pools boxes up to twice this side."""
    levels: int | None = None
    """Pool from this many of the finest levels only."""


class RoIAlignConfig(PoolerConfig, frozen=True, tag="roi-align"):
    """`finest_size` and `levels` are as in `RoIPoolConfig`."""

    size: int = 7
    finest_size: float = 56.0
    levels: int | None = None
    samples: int = 2
    """Along each side of a bin."""
    aligned: bool = True
    """Shift by half a cell, so that a cell's value lies at its centre."""


class SpatialPyramidConfig(PoolerConfig, frozen=True, tag="spatial-pyramid"):
    grids: tuple[int, ...] = (1, 2, 3, 6)


class WarpConfig(PoolerConfig, frozen=True, tag="warp"):
    crop_side: int = 227
    """Each region is warped to this many pixels."""
    size: int = 6
    """The crop's last map is pooled to this many cells."""


class PositionSensitiveConfig(PoolerConfig, frozen=True, tag="position-sensitive"):
    size: int = 7
