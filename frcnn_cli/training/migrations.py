"""The steps that bring a released format's run files up to date, one for each version."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from frcnn_cli.models.io.migrations import migrate_config

Config = dict[str, Any]


def _from_3(config: Config) -> Config:
    """A run had one dataset, and knew its images by name. It has no record of their content."""
    split = {
        "by": "name",
        "train": config["train_split"],
        "validation": config.pop("validation_split"),
        "held_out": config["held_out"],
    }
    return config | {"datasets": [config.pop("dataset")], "split": split, "seen": None}


STEPS: dict[int, Callable[[Config], Config]] = {3: _from_3}
"""By the version that each step reads."""


def migrate_run_config(config: Config) -> Config:
    for version, step in sorted(STEPS.items()):
        if config["format_version"] <= version:
            config = step(config)
    return config | {"model": migrate_config(config["model"], config["format_version"])}


def migrate_run_result(run: Path, result: Config) -> Config:
    """Up to format 3 no time was stored, but TensorBoard's file names hold that of each start."""
    starts = [
        int(found[1])
        for file in run.glob("tensorboard/*")
        if (found := re.search(r"\.(\d{10})\.", file.name))
    ]
    written = (run / "result.json").stat().st_mtime
    return result | {
        "finished_at": min(written, max(starts, default=written) + 60 * result["minutes"])
    }
