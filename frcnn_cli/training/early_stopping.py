"""Stopping a run that no longer gains."""

from typing import Any


class EarlyStopping:
    """Stops after `patience` validations with no gain, if they span half the run so far."""

    def __init__(self, patience: int | None) -> None:
        self._patience = patience
        self._since_best = 0

    def record(self, is_best: bool) -> None:
        """Count one validation."""
        self._since_best = 0 if is_best else self._since_best + 1

    def should_stop(self, validated_step: int, best_step: int) -> bool:
        out_of_patience = self._patience is not None and self._since_best >= self._patience
        return out_of_patience and validated_step >= 2 * best_step

    def state_dict(self) -> dict[str, Any]:
        return {"validations_since_best": self._since_best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._since_best = state["validations_since_best"]
