"""How a model is trained, as plain data. Imports no torch."""

from dataclasses import dataclass, field

from frcnn_cli.data.augment import Augmentation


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
    """Saved weights are a running average over about this share of the steps so far."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    seed: int = 0
