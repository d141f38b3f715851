"""The options of `frcnn train`, and the design that they ask for. Imports no torch."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import get_args

from msgspec.structs import replace

from frcnn_cli.arguments import require_choice
from frcnn_cli.console import notice
from frcnn_cli.data.collection import Collection
from frcnn_cli.errors import UsageError
from frcnn_cli.models.config import (
    CLASSIC_BACKBONES,
    WITH_RPN,
    AnchorConfig,
    Architecture,
    DenseConfig,
    FasterRCNNConfig,
    ModelConfig,
    OutputConfig,
    RoIAlignConfig,
    RoIPoolConfig,
    RpnDetectorConfig,
    Schedule,
    SearchMode,
)
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS
from frcnn_cli.models.io.zoo import BUNDLED, CheckpointHints
from frcnn_cli.precision import Precision
from frcnn_cli.training.preset_recipes import PRESET_RECIPES
from frcnn_cli.training.setup.augmenting import AugmentationOptions
from frcnn_cli.training.setup.choices import Flip, Freeze


@dataclass(frozen=True)
class TrainingOptions:
    """What the user asked for. Where a field is None or empty, the plan chooses from the data."""

    arch: Architecture | None = None
    preset: str | None = None
    backbone: str | None = None
    pretrained: bool = True
    init: str | None = None
    hints: CheckpointHints | None = None
    size: tuple[int | None, int | None] = (None, None)
    epochs: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    flip: Flip | None = None
    augmentation: AugmentationOptions = field(default_factory=AugmentationOptions)
    freeze: Freeze | None = None
    tile: bool | None = None
    precision: Precision = "auto"
    seed: int = 0
    schedule: Schedule = "joint"
    shared: bool = True
    anchor_sizes: tuple[float, ...] = ()
    anchor_ratios: tuple[float, ...] = ()
    balance: float | None = None
    scales: tuple[int, ...] = ()
    proposals_file: str | None = None
    overrides: Overrides = field(default_factory=Overrides)

    def __post_init__(self) -> None:
        choices = {
            "--arch": (self.arch, Architecture),
            "--flip": (self.flip, Flip),
            "--freeze": (self.freeze, Freeze),
            "--precision": (self.precision, Precision),
            "--schedule": (self.schedule, Schedule),
            "--mode": (self.overrides.mode, SearchMode),
        }
        for option, (value, kind) in choices.items():
            require_choice(option, value, get_args(kind))
        for option, number in {
            "--minutes": self.minutes,
            "--lr": self.learning_rate,
            "--lambda": self.balance,
        }.items():
            if number is not None and not (
                isinstance(number, int | float) and 0 < number < math.inf
            ):
                raise UsageError(f"{option} takes a number above 0.")
        counts = {
            "--epochs": (self.epochs, 1, 10**6),
            "--batch": (self.batch_size, 1, 4096),
            "--seed": (self.seed, 0, 2**31 - 1),
        }
        for option, (count, least, most) in counts.items():
            if count is not None and not (isinstance(count, int) and least <= count <= most):
                raise UsageError(f"{option} takes a whole number from {least} to {most:,}.")
        if self.epochs and self.minutes:
            raise UsageError("Give --epochs or --minutes, not both.")
        if self.init and self.sets_layers:
            raise UsageError("--init brings its own layers; give it no --backbone or anchors.")
        if self.freeze not in (None, "none") and not self.pretrained:
            raise UsageError("--freeze with --no-pretrained would keep random weights for good.")
        if self.freeze not in (None, "none") and self.schedule == "alternating":
            raise UsageError("--schedule alternating decides for itself what is frozen.")
        if self.masks_only and (changing := self._changes_to_boxes()):
            raise UsageError(f"--freeze boxes keeps the boxes as they are; {changing} would not.")

    def _changes_to_boxes(self) -> str:
        asked = {
            f"--arch {self.arch}": self.arch not in (None, "mask-rcnn"),
            "--preset": self.preset,
            "--backbone": self.backbone,
            "other anchors": self.sets_anchors,
            "--size": any(self.size),
            "--tile or --no-tile": self.tile is not None,
            "--unshared": not self.shared,
            "--schedule": self.schedule != "joint",
            "other proposals or --no-box-regression": self.overrides != Overrides(),
        }
        return ", ".join(option for option, given in asked.items() if given)

    @property
    def masks_only(self) -> bool:
        return self.freeze == "boxes"

    @property
    def asks_for_masks(self) -> bool:
        return self.arch == "mask-rcnn" or self.masks_only

    @property
    def _other_method(self) -> bool:
        return self.arch not in (None, "faster-rcnn", "mask-rcnn")

    @property
    def sets_anchors(self) -> bool:
        return bool(self.anchor_sizes or self.anchor_ratios)

    @property
    def sets_layers(self) -> bool:
        return bool(self.backbone or self.sets_anchors or not self.pretrained)

    def starting_from(self, collection: Collection) -> "TrainingOptions":
        """A user's own set starts from the bundled detector, unless another design is asked for."""
        chosen = self.init or self.preset or self.sets_layers or self._other_method
        needs_one = collection.is_own or self.masks_only
        return dataclasses.replace(self, init=BUNDLED) if needs_one and not chosen else self

    def design(self, initial: ModelConfig | None) -> ModelConfig:
        """It has a mask head only if its preset has: the data decide the rest."""
        if initial and not self.preset:
            model = (initial if self.masks_only else _as_our_own(initial)).without_masks()
        else:
            model = self._from_preset()
        if initial and self.preset and not _takes_weights_of(model, initial):
            raise UsageError(f"{self.init} has other layers than the {self.preset} preset.")
        wanted = "mask-rcnn" if self.masks_only else self.arch
        if wanted not in (None, model.arch) and (wanted, model.arch) != (
            "mask-rcnn",
            "faster-rcnn",
        ):
            raise UsageError(f"{self.init or self.preset} is a {model.arch}, not a {wanted}.")
        self._require_fit(model)
        if (
            self.schedule == "non-approximate"
            and isinstance(model, FasterRCNNConfig)
            and isinstance(pool := model.pooler, RoIPoolConfig)
        ):
            # Max pooling has no gradient in the box.
            model = replace(model, pooler=RoIAlignConfig(pool.size, pool.finest_size, pool.levels))
        if model.anchors:
            model = model.with_anchors(self._anchors(model.anchors))
        if isinstance(model, RpnDetectorConfig):
            balance = model.rpn.balance if self.balance is None else self.balance
            model = model.with_rpn(balance=balance, shared=model.rpn.shared and self.shared)
        return replace(model, input=replace(model.input, scales=self.scales or model.input.scales))

    def _from_preset(self) -> ModelConfig:
        plain = "compact-faster-rcnn" if self.backbone in CLASSIC_BACKBONES else "compact"
        name = self.preset or (f"compact-{self.arch}" if self._other_method else plain)
        presets = PRESETS | PAPER_PRESETS
        if name not in presets:
            raise UsageError(f"There is no preset '{name}'. frcnn models lists them.")
        model = presets[name]
        backbone = replace(model.backbone, name=self.backbone or model.backbone.name)
        if isinstance(model, DenseConfig) and backbone.name in CLASSIC_BACKBONES:
            raise UsageError(f"{backbone.name} has one map, which does not suit {model.arch}.")
        if backbone.name == "zf" and self.pretrained:
            notice("ZF has no public ImageNet weights that frcnn can load; it starts from scratch.")
        if backbone.name == "zf" or not self.pretrained:
            backbone = replace(backbone, frozen_stride=0, frozen_norms=False)
        if backbone.name in CLASSIC_BACKBONES and name.startswith("compact-"):
            return replace(model, backbone=replace(backbone, strides=(16,)), neck=None)
        return replace(model, backbone=backbone)

    def _require_fit(self, model: ModelConfig) -> None:
        if self.preset in PRESET_RECIPES and self.schedule == "alternating":
            raise UsageError(f"The {self.preset} preset trains all its parts at once.")
        for option, used in {"--tile": self.tile, "--mosaic": self.augmentation.mosaic}.items():
            if used and model.proposals:
                raise UsageError(f"{option} is not for {model.arch}: its proposals span an image.")
        one_map = ("fast-rcnn", "sppnet", "one-stage")
        limited = {
            "--schedule alternating": (self.schedule == "alternating", WITH_RPN),
            "--schedule non-approximate": (
                self.schedule == "non-approximate",
                ("faster-rcnn", "mask-rcnn"),
            ),
            "--unshared": (not self.shared, WITH_RPN),
            "--lambda": (self.balance is not None, WITH_RPN),
            "Setting anchors": (self.sets_anchors, (*WITH_RPN, "one-stage", "retinanet")),
            "--scales": (bool(self.scales), one_map),
            "--proposals": (bool(self.proposals_file), ("rcnn", "sppnet", "fast-rcnn")),
        }
        for option, (asked, methods) in limited.items():
            if asked and model.arch not in methods:
                raise UsageError(f"{option} is for {', '.join(methods)}; this is {model.arch}.")

    def _anchors(self, anchors: AnchorConfig) -> AnchorConfig:
        each, left_over = divmod(len(self.anchor_sizes), len(anchors.sizes))
        if left_over:
            raise UsageError(
                f"This design has {len(anchors.sizes)} levels, which share --anchor-sizes equally. "
                "The compact-faster-rcnn preset has one."
            )
        sizes = tuple(zip(*[iter(sorted(self.anchor_sizes))] * each, strict=True))
        ratios = self.anchor_ratios or anchors.ratios
        return replace(anchors, sizes=sizes or anchors.sizes, ratios=ratios)


def _takes_weights_of(model: ModelConfig, initial: ModelConfig) -> bool:
    """Either may lack the other's mask head."""
    if model.masks and initial.masks:
        return model.layers() == initial.layers()
    return model.without_masks().layers() == initial.without_masks().layers()


def _as_our_own(model: ModelConfig) -> ModelConfig:
    """Training resizes with a filter, and AP needs faint detections, whatever the origin."""
    return replace(
        model,
        input=replace(model.input, antialias=True, scale_first=False),
        output=replace(model.output, score_threshold=OutputConfig().score_threshold),
    )
