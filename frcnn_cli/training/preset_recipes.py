"""The recipes that presets bring. Imports no torch."""

from dataclasses import replace

from frcnn_cli.data.augment import Augmentation
from frcnn_cli.models.config import DenseConfig, ModelConfig, Schedule
from frcnn_cli.training.recipe import Recipe

PRESET_RECIPES = {
    "distilled": Recipe(
        augmentation=Augmentation(mosaic=0.5), teacher="vit_small_patch14_dinov2.lvd142m"
    )
}

_DENSE = Recipe(learning_rate=2e-3, pretrained_rate_share=0.2, warmup_steps=100)
"""All of a dense head is new and narrow, and bears a higher rate than an RoI head."""


def our_recipe(preset: str | None, model: ModelConfig) -> Recipe:
    """For any design but a paper's."""
    if not isinstance(model, DenseConfig):
        return PRESET_RECIPES.get(preset or "", Recipe())
    if model.takes_one_size:
        return replace(_DENSE, augmentation=Augmentation((1.0,)))
    return _DENSE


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

_JITTERED = Augmentation((1.0,), (0.8, 1.25), stretch=0.4, colour=0.4)
_MULTI_SCALE = replace(_JITTERED, canvas_scales=tuple(side / 416 for side in range(320, 609, 32)))
_DENSE_PAPERS = {
    "retinanet": replace(_paper(16, 0.01, 60, 20, 10, decay=1e-4), warmup_steps=500),
    "ssd": replace(
        _paper(32, 1e-3, 40, 10, 10), augmentation=replace(_JITTERED, zoom=(0.4, 2.5), stretch=0.7)
    ),
    # Darknet steps on half of a squared error's gradient, so this is the paper's 0.01.
    "yolov1": replace(_paper(64, 5e-3, 20, 10, 10), warmup_steps=600, augmentation=_JITTERED),
    "yolov2": replace(_paper(64, 1e-3, 40, 20, 20), warmup_steps=1000, augmentation=_MULTI_SCALE),
    "yolov3": replace(_paper(64, 1e-3, 400, 50, 50), warmup_steps=1000, augmentation=_MULTI_SCALE),
}


def paper_recipe(model: ModelConfig, schedule: Schedule) -> Recipe:
    if schedule == "alternating":
        return _FOUR_STEPS
    if model.arch in _DENSE_PAPERS:
        return _DENSE_PAPERS[model.arch]
    if model.neck:
        return replace(_paper(16, 0.02, 60, 20, decay=1e-4), warmup_steps=500)
    return _OTHER_PAPERS.get(model.arch, _JOINT)
