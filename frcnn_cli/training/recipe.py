"""How a model is trained, as plain data. Imports no torch."""

from dataclasses import dataclass, field
from typing import Literal

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.models.config import Schedule
from frcnn_cli.precision import Precision
from frcnn_cli.training.setup.choices import Freeze


@dataclass(frozen=True)
class Recipe:
    epochs: int | None = 12
    minutes: float | None = None
    """Bounds the whole run, in place of `epochs`."""
    patience: int | None = None
    """Stop after this many validations with no gain, if they span half the run so far."""
    batch_size: int = 4
    learning_rate: float = 8e-4
    pretrained_rate_share: float = 0.25
    weight_decay: float = 0.05
    warmup_steps: int = 200
    final_rate_share: float = 0.01
    max_gradient_norm: float = 5.0
    average_over: float = 0.05
    """Saved weights are an EMA over about this share of the steps so far."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    seed: int = 0
    steps: int | None = None
    """The run's length, in place of `epochs`."""
    optimiser: Literal["adamw", "sgd"] = "adamw"
    rate_drops: tuple[float, ...] = ()
    """Step decay in place of the cosine: the shares of a stage at which the rate falls tenfold."""
    schedule: Schedule = "joint"
    step_shares: tuple[float, float, float, float] = (0.2, 0.5, 0.1, 0.2)
    """How the steps of alternating training share out the run."""
    svm_positive_weight: float = 30.0
    """The papers use 2, at which an SVM with few positives calls everything negative."""
    teacher: str | None = None
    """A timm vision transformer whose features the backbone also learns to give."""
    precision: Precision = "auto"
    freeze: Freeze | None = None
    """By default, what the design itself freezes."""
