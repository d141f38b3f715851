"""The steps that bring a released format's run files up to date, one for each version."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from frcnn_cli.models.io.migrations import migrate_config

Config = dict[str, Any]


def _with_recipe(config: Config, absent: Config, augmentation: Config) -> Config:
    recipe = absent | config["recipe"]
    return config | {"recipe": recipe | {"augmentation": augmentation | recipe["augmentation"]}}


def _from_1(config: Config) -> Config:
    """There was one schedule, with AdamW and a cosine."""
    absent = {
        "steps": None, "optimiser": "adamw", "rate_drops": [], "schedule": "joint",
        "step_shares": [0.2, 0.5, 0.1, 0.2], "svm_positive_weight": 30.0,
    }  # fmt: skip
    return _with_recipe(config, absent, {})


def _from_2(config: Config) -> Config:
    return _with_recipe(config, {"teacher": None}, {"mosaic": 0.0})


def _from_3(config: Config) -> Config:
    """A run had one dataset, and knew its images by name. It has no record of their content."""
    config = _with_recipe(
        config, {"precision": "auto"}, {"vertical_flip": 0.0, "whole_images": False}
    )
    split = {
        "by": "name",
        "train": config["train_split"],
        "validation": config.pop("validation_split"),
        "held_out": config["held_out"],
    }
    return config | {"datasets": [config.pop("dataset")], "split": split, "seen": None}


def _from_4(config: Config) -> Config:
    config = _with_recipe(config, {"freeze": None}, {"rotation": 0.0})
    unrecorded = {"object_sizes": None, "exclusive_classes": False}
    return config | unrecorded | {"tile": None, "validates_on_seen": False}


STEPS: dict[int, Callable[[Config], Config]] = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4}
"""By the version that each step reads."""


def migrate_run_config(config: Config) -> Config:
    for version, step in sorted(STEPS.items()):
        if config["format_version"] <= version:
            config = step(config)
    return config | {"model": migrate_config(config["model"], config["format_version"])}


def migrate_run_result(run: Path, result: Config) -> Config:
    """Up to format 3 no time was stored, but TensorBoard's file names hold that of each start."""
    if "finished_at" in result:
        return result
    starts = [
        int(found[1])
        for file in run.glob("tensorboard/*")
        if (found := re.search(r"\.(\d{10})\.", file.name))
    ]
    written = (run / "result.json").stat().st_mtime
    return result | {
        "finished_at": min(written, max(starts, default=written) + 60 * result["minutes"])
    }
