"""`frcnn eval`: scoring a model or saved results, and writing what explains the score."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Unpack, get_args

from frcnn_cli import arguments
from frcnn_cli.arguments import require_choice
from frcnn_cli.console import counted, notice
from frcnn_cli.devices import require_device
from frcnn_cli.errors import UsageError
from frcnn_cli.evaluation.coco_results import write_coco_results
from frcnn_cli.evaluation.localisation import is_guess
from frcnn_cli.evaluation.out_folder import OutFolder
from frcnn_cli.evaluation.proposal_files import write_proposals
from frcnn_cli.evaluation.recall import recall_score
from frcnn_cli.evaluation.results import MASK_AP, METRICS, Predictions, Score
from frcnn_cli.evaluation.scoring import score_table
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.config import WITH_RPN, SearchMode
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions, checkpoint_hints
from frcnn_cli.precision import PRECISIONS, Precision
from frcnn_cli.serving.engines import ENGINES
from frcnn_cli.workflows.keywords import (
    MOST_DEVICES,
    NameOrPath,
    as_list,
    as_typed,
    existing_path,
    require_count,
)
from frcnn_cli.workflows.lineage import info_of
from frcnn_cli.workflows.lookup import chosen_or_newest
from frcnn_cli.workflows.predict import (
    DatasetOptions,
    Outputs,
    Predictor,
    saved_outputs,
)


@dataclass(frozen=True, kw_only=True)
class Evaluation(Score):
    """What `evaluate` measured: the fields of `frcnn eval --json`, and the files written."""

    map: float
    images: int
    """How many were scored."""
    seen_in_training: int | None
    """How many of those the model or an ancestor trained on; None where that is not known."""
    results_path: Path | None = None
    report_path: Path | None = None

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `frcnn eval --json` prints."""
        names = [*(each.name for each in fields(Score)), "images", "seen_in_training"]
        return {name: getattr(self, name) for name in names}


def describe_images(images: int, seen_in_training: int | None) -> str:
    seen = "an unknown number" if seen_in_training is None else f"{seen_in_training:,}"
    return f"Scored {counted(images, 'image')}, {seen} of them seen in training"


def evaluate(
    model: NameOrPath | None = None,
    *,
    detections: NameOrPath | None = None,
    dataset: NameOrPath | Iterable[NameOrPath] | None = None,
    images: NameOrPath | None = None,
    split: str | None = None,
    metric: str | None = None,
    limit: int | None = None,
    tile: bool | None = None,
    report: bool = False,
    save_results: bool = False,
    out: NameOrPath | None = None,
    device: str = "auto",
    devices: int = 1,
    engine: str = "auto",
    precision: Precision = "auto",
    proposals: NameOrPath | None = None,
    mode: SearchMode | None = None,
    proposal_count: int | None = None,
    rpn_scores: bool = True,
    rpn_regression: bool = True,
    box_regression: bool = True,
    svd: bool = False,
    svd_ranks: arguments.Numbers | None = None,
    **checkpoint: Unpack[CheckpointOptions],
) -> Evaluation | None:
    """Score a model, or saved detections or proposals, against a dataset's labels.

    The keywords are the options of `frcnn eval`. Notices go to stderr. The result is None only
    under `torchrun`, in processes other than the first.
    """
    require_choice("--metric", metric, METRICS)
    require_choice("--mode", mode, get_args(SearchMode))
    require_choice("--engine", engine, ENGINES)
    require_choice("--precision", precision, PRECISIONS)
    require_count("--limit", limit)
    require_count("--devices", devices, MOST_DEVICES)
    require_device(device)
    hints = checkpoint_hints(**checkpoint)
    folder = None if out is None else Path(out).expanduser()
    if folder and folder.exists() and not folder.is_dir():
        raise UsageError(f"--out takes a folder, and {folder} is a file.")
    if detections and (model or proposals):
        raise UsageError(f"Give {'--model' if model else '--proposals'} or --detections, not both.")
    saved = existing_path("--detections", detections)
    proposals = None if proposals is None else as_typed(proposals)
    listed = arguments.proposals_file(proposals, arguments.SELECTIVE_SEARCH, "rpn")
    overrides = Overrides(
        svd=arguments.svd_ranks(svd, svd_ranks),
        proposal_count=proposal_count,
        outside_proposals=proposals not in (None, "rpn"),
        mode=mode,
        rpn_scores=rpn_scores,
        rpn_regression=rpn_regression,
        box_regression=box_regression,
    )
    data = DatasetOptions(
        as_list("--dataset", dataset),
        existing_path("--images", images),
        split,
        limit,
        metric == MASK_AP,
    )
    is_recall = metric == "recall"

    if tile and is_recall:
        raise UsageError("--tile is for detections, and --metric recall scores proposals.")

    outputs: Outputs | None
    if saved:
        if tile or overrides != Overrides() or hints != checkpoint_hints():
            raise UsageError("Saved detections are scored as they are; those options need a model.")
        outputs = saved_outputs(saved, data, as_proposals=is_recall)
    else:
        needs_model = model or not (is_recall and overrides.outside_proposals and data.datasets)
        files = chosen_or_newest(as_typed(model) if model else None, hints) if needs_model else None
        if files and proposals == "rpn" and (arch := info_of(files).config.arch) not in WITH_RPN:
            raise UsageError(f"{files.name} is a {arch}, which has no RPN.")
        predictor = Predictor(files, overrides, listed, engine, precision, device, devices, tile)
        outputs = predictor.propose(data) if is_recall else predictor.detect(data)
    if outputs is None:
        return None
    score, notes = _score(outputs, metric or outputs.test.source.metric)
    mean, results_path, report_path = score.required_map, None, None
    if save_results or report or is_recall:
        inputs = [*filter(None, (saved, listed)), *outputs.test.source.label_files]
        target = OutFolder(folder or new_run_folder("eval"), [*inputs, *outputs.dataset.paths])
        if save_results:
            results_path = _save_results(outputs, target)
        if report or is_recall:
            report_path = _write_report(outputs, score, notes, target)
    elif folder:
        notice(f"Nothing is written to {folder} without --report or --save-results.")
    return Evaluation(
        metric=score.metric,
        map=mean,
        per_class=score.per_class,
        stats=score.stats,
        images=len(outputs.dataset),
        seen_in_training=outputs.seen_in_training,
        results_path=results_path,
        report_path=report_path,
    )


def _score(outputs: Outputs, metric: str) -> tuple[Score, list[str]]:
    """The score, and notes on the detections that it leaves out."""
    dataset, boxes = outputs.dataset, outputs.boxes
    if not isinstance(boxes, Predictions):
        return recall_score(dataset, boxes), []
    notes = []
    if outside := boxes.count_outside(dataset.classes):
        counts = ", ".join(f"{name} ({count:,})" for name, count in outside.items())
        total = counted(sum(outside.values()), "detection")
        notes.append(f"Not scored: {total} of classes that the dataset does not label: {counts}")
        notice(notes[0])
    if metric == "imagenet-loc":  # A guess of a class that the dataset lacks is one of the five.
        boxes = boxes.where(is_guess(boxes.table))
    return score_table(dataset, boxes.within(dataset.classes), metric), notes


def _save_results(outputs: Outputs, folder: OutFolder) -> Path:
    dataset, boxes = outputs.dataset, outputs.boxes
    if isinstance(boxes, Predictions):
        path = folder.place("results.json")
        write_coco_results(path, dataset, boxes, outputs.test.split, outputs.seen_in_training)
    else:
        write_proposals(path := folder.place("proposals.jsonl"), dataset, boxes)
    notice(f"Saved {path}")
    return path


def _write_report(outputs: Outputs, score: Score, notes: list[str], folder: OutFolder) -> Path:
    from frcnn_cli.evaluation.report import Report

    dataset, boxes, test = outputs.dataset, outputs.boxes, outputs.test
    subject = f"{outputs.origin} against {Path(test.source.name).name} ({test.split})"
    images = describe_images(len(dataset), outputs.seen_in_training)
    report = Report(
        folder, dataset, score, [f"{subject}. {images}.", *outputs.notes, *test.notes, *notes]
    )
    if isinstance(boxes, Predictions):
        path = report.of_detections(boxes.within(dataset.classes))
    else:
        path = report.of_proposals()
    notice(f"Saved {path}")
    return path
