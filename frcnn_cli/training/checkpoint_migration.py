"""Reading the `checkpoint.pt` of earlier releases. Nothing else in training knows of them."""

from typing import Any

from frcnn_cli.models.io.migrations import migrate_weights

_LAST_UNMARKED_FORMAT = 3
_ADDED_TO_STATE = {
    "stage": 0,
    "stage_began": 0,
    "best_detections": None,
    "best_mask_map": None,
    "best_run_lengths": None,
}
"""The fields that some release lacked, with what their absence meant."""


def migrate_checkpoint(saved: dict[str, Any], arch: str) -> dict[str, Any]:
    """The optimiser's state goes by the parameters' order, which no format has changed."""
    version, learner = saved.get("format_version", _LAST_UNMARKED_FORMAT), saved["learner"]
    weights = {name: migrate_weights(learner[name], version, arch) for name in ("model", "average")}
    return {"state": _ADDED_TO_STATE | saved["state"], "learner": learner | weights}
