"""From one model's outputs to its `Evaluation`, and to the files that explain it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from frcnn_cli.console import counted, notice
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.coco_results import write_coco_results
from frcnn_cli.evaluation.counting import Counting
from frcnn_cli.evaluation.out_folder import OutFolder
from frcnn_cli.evaluation.proposal_files import write_proposals
from frcnn_cli.evaluation.recall import recall_score
from frcnn_cli.evaluation.results import Predictions
from frcnn_cli.evaluation.summary import (
    FALLBACK_THRESHOLD,
    Evaluation,
    ThresholdOptions,
    describe_images,
    of_score,
    summarise,
)
from frcnn_cli.evaluation.suspect_labels import suspect_labels
from frcnn_cli.workflows.predict import Outputs


@dataclass
class Scored:
    outputs: Outputs
    metric: str
    thresholds: ThresholdOptions

    def __post_init__(self) -> None:
        for note in self._notes:
            notice(note)
        dataset, boxes, seen = (
            self.outputs.dataset,
            self.outputs.boxes,
            self.outputs.seen_in_training,
        )
        self.result: Evaluation = (
            summarise(self.assessment, self._counting, seen, self.thresholds)
            if isinstance(boxes, Predictions)
            else of_score(recall_score(dataset, boxes), len(dataset), seen)
        )

    @cached_property
    def assessment(self) -> Assessment:
        assert isinstance(self.outputs.boxes, Predictions)
        return Assessment(self.outputs.dataset, self.outputs.boxes, self.metric)

    @cached_property
    def _counting(self) -> Counting:
        return Counting.of(self.assessment)

    @cached_property
    def _notes(self) -> list[str]:
        """On the detections that the score leaves out."""
        boxes, classes = self.outputs.boxes, self.outputs.dataset.classes
        if not (isinstance(boxes, Predictions) and (outside := boxes.count_outside(classes))):
            return []
        counts = ", ".join(f"{name} ({count:,})" for name, count in outside.items())
        total = counted(sum(outside.values()), "detection")
        return [f"Not scored: {total} of classes that the dataset does not label: {counts}"]

    def save_results(self, folder: OutFolder) -> None:
        outputs, dataset, boxes = self.outputs, self.outputs.dataset, self.outputs.boxes
        if isinstance(boxes, Predictions):
            path = folder.place("results.json")
            write_coco_results(path, dataset, boxes, outputs.test.split, outputs.seen_in_training)
        else:
            write_proposals(path := folder.place("proposals.jsonl"), dataset, boxes)
        notice(f"Saved {path}")
        self.result = replace(self.result, results_path=path)

    def write_report(self, folder: OutFolder) -> None:
        from frcnn_cli.evaluation.report import Report

        outputs, dataset, test = self.outputs, self.outputs.dataset, self.outputs.test
        subject = (
            f"{Path(outputs.origin).name} against {Path(test.source.name).name} ({test.split})"
        )
        images = describe_images(len(dataset), outputs.seen_in_training)
        preamble = [f"{subject}. {images}.", *outputs.notes, *test.notes, *self._notes]
        if isinstance(outputs.boxes, Predictions):
            confident = self.result.best_threshold or FALLBACK_THRESHOLD
            suspects = suspect_labels(dataset, self.assessment.results, confident)
            self.result = replace(self.result, suspect_labels=suspects)
            path = Report(folder, dataset, self.result, preamble).of_detections(
                self.assessment, self._counting
            )
        else:
            path = Report(folder, dataset, self.result, preamble).of_proposals()
        notice(f"Saved {path}")
        self.result = replace(self.result, report_path=path)
