"""The length of a run in steps, and its learning rate over that length."""

import math

from frcnn_cli.training.recipe import Recipe

MOST_WARMUP_SHARE = 0.1


def total_steps(recipe: Recipe, steps_per_epoch: int) -> int | None:
    """None where the run's minutes decide its length."""
    return recipe.steps or (recipe.epochs and recipe.epochs * steps_per_epoch) or None


def learning_rate_factor(recipe: Recipe, step: int, progress: float) -> float:
    """The share of the peak rate at a stage's `step`, `progress` (0 to 1) of the way through it.

    A linear warm-up, then step decay or a cosine. It is no torch scheduler since those count
    steps, and a run bounded by minutes does not know how many it will take.
    """
    warmup = min(1.0, max((step + 1) / recipe.warmup_steps, progress / MOST_WARMUP_SHARE))
    if recipe.rate_drops:
        return warmup * 0.1 ** sum(progress >= drop for drop in recipe.rate_drops)
    cosine = (1 + math.cos(math.pi * min(progress, 1.0))) / 2
    return warmup * (recipe.final_rate_share + (1 - recipe.final_rate_share) * cosine)
