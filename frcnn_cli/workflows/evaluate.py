"""What `frcnn eval` measures: a model or a file, as detections or as proposals."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import notice, track
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.distributed import run_distributed
from frcnn_cli.errors import UsageError
from frcnn_cli.evaluation.detection_files import read_detections, write_coco_results
from frcnn_cli.evaluation.proposal_files import read_proposals, write_proposals
from frcnn_cli.evaluation.recall import ranked_boxes, recall_score
from frcnn_cli.evaluation.results import RESULT, Score
from frcnn_cli.evaluation.scoring import run_model, run_proposer, score_table
from frcnn_cli.geometry import Array
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.overrides import Overrides
from frcnn_cli.models.zoo import ModelFiles
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.sources import CachedSearch
from frcnn_cli.workflows.lookup import info_of


class Measured(NamedTuple):
    subject: str
    dataset: Dataset
    score: Score
    results: NDArray[np.void] = np.zeros(0, RESULT)
    proposals: list[Array] | None = None

    def save_results(self, folder: Path) -> Path:
        if self.proposals is None:
            write_coco_results(path := folder / "results.json", self.dataset, self.results)
        else:
            write_proposals(path := folder / "proposals.jsonl", self.dataset, self.proposals)
        return path


@dataclass(frozen=True)
class Measurement:
    files: ModelFiles | None
    overrides: Overrides
    detections: Path | None
    proposals: Path | None
    engine: str
    device: str
    devices: int

    @property
    def _name(self) -> str:
        return Path(self.detections or (self.files.name if self.files else "")).name

    def of_detections(self, whole: Dataset, part: Dataset, metric: str) -> Measured | None:
        """`part` is the start of `whole`. Under `torchrun`, all but the leader get None."""
        if self.detections:
            results = self._saved(whole, part)
        else:
            listed = read_proposals(self.proposals, part) if self.proposals else None
            job = partial(run_model, self._model(), self.engine, part, listed)
            if (found := run_distributed(job, self.device, self.devices)) is None:
                return None
            results = found
        return Measured(self._name, part, score_table(part, results, metric), results)

    def of_proposals(self, whole: Dataset, part: Dataset) -> Measured | None:
        name, count = self._name, self.overrides.proposal_count
        paths = [part.path(image) for image in range(len(part))]
        own = None
        if self.files and not (self.overrides.outside_proposals or self.files.is_checkpoint):
            own = self.overrides.apply(info_of(self.files).config).proposals
        if self.detections:
            boxes = ranked_boxes(self._saved(whole, part), len(part))
        elif self.proposals:
            listed = read_proposals(self.proposals, part)
            name, boxes = self.proposals.name, [listed[path] for path in paths]
        elif own or self.overrides.outside_proposals:
            mode, count = (own.mode, own.count) if own else (self.overrides.mode or "fast", count)
            notice(f"Proposals: {(name := f'selective search ({mode})')}")
            searched = ordered_map(CachedSearch(mode), paths, usable_cores())
            boxes = list(track(searched, len(paths), "Searching"))
        else:
            job = partial(run_proposer, self._model(), part)
            if (found := run_distributed(job, self.device, self.devices)) is None:
                return None
            boxes = found
        boxes = [each[:count] for each in boxes]
        return Measured(name, part, recall_score(part, boxes), proposals=boxes)

    def _saved(self, whole: Dataset, part: Dataset) -> NDArray[np.void]:
        assert self.detections
        if self.overrides != Overrides():
            raise UsageError("Saved detections are scored as they are; those options need a model.")
        results = read_detections(self.detections, whole)
        return results[results["image"] < len(part)]

    def _model(self) -> ModelFiles:
        assert self.files
        if self.overrides == Overrides(outside_proposals=True) and not self.files.weights:
            return self.files  # A graph that takes proposals needs no change.
        return self.files.overridden(self.overrides)
