"""Reading the `checkpoint.pt` of earlier releases. Nothing else in training knows of them."""

from typing import Any

_ADDED_TO_STATE = {"stage": 0, "stage_began": 0, "best_detections": None}
"""The fields that some release lacked, with what their absence meant."""


def migrate_checkpoint(saved: dict[str, Any]) -> dict[str, Any]:
    return saved | {"state": _ADDED_TO_STATE | saved["state"]}
