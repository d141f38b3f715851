"""A run's figures over time: as JSON Lines, for TensorBoard, and as charts."""

from typing import Any

import msgspec
from tensorboardX import SummaryWriter

from frcnn_cli.console import notice
from frcnn_cli.files import write_file
from frcnn_cli.training.run_folder import RunFolder
from frcnn_cli.training.time_budget import TimeBudget
from frcnn_cli.training.validation import Validation, Validator

_PLACE = ("step", "epoch", "seconds")
_SCORES = {"validation_map": "mAP", "validation_mask_map": "mask AP"}
_NOT_LOSSES = (*_PLACE, *_SCORES, "images_per_second", "learning_rate")


class History:
    """Rows gather in memory, and reach the disk with each checkpoint."""

    def __init__(self, run: RunFolder, steps_per_epoch: int, budget: TimeBudget) -> None:
        self._run, self._steps_per_epoch, self._budget = run, steps_per_epoch, budget
        self._rows: list[dict[str, Any]] = []
        self._written = 0
        self._board: SummaryWriter | None = None

    def epochs(self, step: int) -> float:
        return round(step / self._steps_per_epoch, 3)

    def add(self, step: int, **figures: float) -> None:
        figures = {"epoch": self.epochs(step), "seconds": self._budget.seconds(), **figures}
        rounded = {name: float(f"{value:.6g}") for name, value in figures.items()}
        self._rows.append({"step": step, **rounded})

    def add_validation(self, step: int, validation: Validation, validator: Validator) -> None:
        """Announce a validation. Only a whole one's score goes on record."""
        epoch, scores = f"Epoch {self.epochs(step):g}", validation.whole_scores
        if scores:
            named = zip(_SCORES, scores, strict=True)
            self.add(step, **{name: score for name, score in named if score is not None})
            masks = "" if scores.masks is None else f", mask AP {scores.masks:.3f}"
            notice(f"{epoch}: validation mAP {scores.boxes:.3f} ({validator.metric}){masks}")
        elif not validation.is_whole:
            notice(
                f"{epoch}: the time ran out after {validation.images:,} of "
                f"{len(validator.dataset):,} validation images, so these weights have no "
                "validation mAP. frcnn eval scores them."
            )

    def write(self) -> None:
        write_file(self._run.metrics_file, msgspec.json.Encoder().encode_lines(self._rows))
        if self._board is None:
            folder = str(self._run.path.resolve() / "tensorboard")
            resumed_at = self._rows[self._written - 1]["step"] if self._written else 0
            # Hides what a killed process logged after its last checkpoint.
            self._board = SummaryWriter(folder, purge_step=resumed_at + 1)
        for row in self._rows[self._written :]:
            for name in row.keys() - _PLACE:
                self._board.add_scalar(name, row[name], row["step"])
        self._board.flush()
        self._written = len(self._rows)

    def draw_charts(self) -> None:
        from frcnn_cli.output.plots import line_chart

        def curve(name: str) -> tuple[list[float], list[float]]:
            rows = [row for row in self._rows if name in row]
            return [row["epoch"] for row in rows], [row[name] for row in rows]

        names = dict.fromkeys(name for row in self._rows for name in row)
        losses = {name: curve(name) for name in names if name not in _NOT_LOSSES}
        write_file(self._run.path / "losses.png", line_chart("Training losses", "epoch", losses))
        scores = {title: curve(name) for name, title in _SCORES.items() if name in names}
        chart = line_chart("Validation", "epoch", scores or {"mAP": ([], [])}, ylim=(0, 1.02))
        write_file(self._run.path / "validation.png", chart)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def state_dict(self) -> dict[str, Any]:
        return {"log": self._rows}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows = list(state["log"])
        self._written = len(self._rows)
