"""A run's figures over time: as JSON Lines, for TensorBoard, and as charts."""

from typing import Any

import msgspec
from tensorboardX import SummaryWriter

from frcnn_cli.files import write_file
from frcnn_cli.training.run_folder import RunFolder

Log = list[dict[str, Any]]

_PLACE = ("step", "epoch", "seconds")
_NOT_LOSSES = (*_PLACE, "images_per_second", "learning_rate", "validation_map")


class History:
    def __init__(self, run: RunFolder, step: int) -> None:
        self.run, self._written_step = run, step
        self._board: SummaryWriter | None = None

    def write(self, log: Log) -> None:
        write_file(self.run.metrics_file, msgspec.json.Encoder().encode_lines(log))
        if self._board is None:
            folder = str(self.run.path.resolve() / "tensorboard")
            # Hides what a killed process logged after its last checkpoint.
            self._board = SummaryWriter(folder, purge_step=self._written_step + 1)
        for row in (row for row in log if row["step"] > self._written_step):
            for name in row.keys() - _PLACE:
                self._board.add_scalar(name, row[name], row["step"])
        self._board.flush()
        self._written_step = log[-1]["step"]

    def finish(self, log: Log) -> None:
        from frcnn_cli.output.plots import line_chart

        if self._board:
            self._board.close()

        def curve(name: str) -> tuple[list[float], list[float]]:
            rows = [row for row in log if name in row]
            return [row["epoch"] for row in rows], [row[name] for row in rows]

        names = dict.fromkeys(name for row in log for name in row)
        losses = {name: curve(name) for name in names if name not in _NOT_LOSSES}
        write_file(self.run.path / "losses.png", line_chart("Training losses", "epoch", losses))
        chart = line_chart("Validation", "epoch", {"mAP": curve("validation_map")}, ylim=(0, 1.02))
        write_file(self.run.path / "validation.png", chart)
