"""The recipes that presets bring. Imports no torch."""

from dataclasses import replace

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.models.config import ModelConfig, Schedule
from frcnn_cli.training.recipe import Recipe

PRESET_RECIPES = {
    "distilled": Recipe(
        augmentation=Augmentation(mosaic=0.5), teacher="vit_small_patch14_dinov2.lvd142m"
    )
}


def _paper(batch_size: int, rate: float, *spans: int, decay: float = 5e-4) -> Recipe:
    """SGD with flips alone. The rate falls to a tenth between `spans`, in thousands of steps."""
    return Recipe(
        epochs=None,
        steps=1000 * sum(spans),
        batch_size=batch_size,
        optimiser="sgd",
        learning_rate=rate,
        rate_drops=tuple(sum(spans[:count]) / sum(spans) for count in range(1, len(spans))),
        weight_decay=decay,
        pretrained_rate_share=1.0,
        warmup_steps=1,
        max_gradient_norm=100.0,
        average_over=0.0,
        svm_positive_weight=2.0,
        augmentation=Augmentation((1.0,), (1.0, 1.0), stretch=0.0, colour=0.0, whole_images=True),
    )


_JOINT = _paper(1, 1e-3, 50, 20)
_FOUR_STEPS = replace(_paper(1, 1e-3, 180, 60), step_shares=(80, 40, 80, 40))
_OTHER_PAPERS = {
    "rcnn": _paper(8, 1e-3, 20, 20, 20, 10),
    "sppnet": _paper(2, 1e-4, 250, 50),
    "fast-rcnn": _paper(2, 1e-3, 30, 10),
    "one-stage": _paper(2, 1e-3, 30, 10),
    "rfcn": _paper(8, 1e-3, 20, 10),
}


def paper_recipe(model: ModelConfig, schedule: Schedule) -> Recipe:
    if schedule == "alternating":
        return _FOUR_STEPS
    if model.neck:
        return replace(_paper(16, 0.02, 60, 20, decay=1e-4), warmup_steps=500)
    return _OTHER_PAPERS.get(model.arch, _JOINT)
